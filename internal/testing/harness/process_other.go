//go:build !linux

package harness

import "os/exec"

// dieWithParent does nothing: it needs Linux's parent-death signal.
func dieWithParent(*exec.Cmd) {}
