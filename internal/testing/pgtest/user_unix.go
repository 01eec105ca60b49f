//go:build unix

package pgtest

import (
	"os"
	"os/exec"
	"syscall"
)

// nobody stands in for root, as whom PostgreSQL refuses to run.
const nobody = 65534

// DropRoot makes cmd run as an ordinary user if this process is root's.
func DropRoot(cmd *exec.Cmd) {
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
}

func handOver(dir string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(dir, nobody, nobody)
}
