package harness

import (
	"os/exec"
	"syscall"
)

// dieWithParent keeps a test that panics or times out, and so runs no cleanup,
// from leaving servers behind. SIGTERM lets them end their own children.
func dieWithParent(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM
}
