//go:build !unix

package pgtest

import "os/exec"

// DropRoot does nothing where there is no root.
func DropRoot(*exec.Cmd) {}

func handOver(string) error { return nil }
