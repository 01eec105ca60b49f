package harness

import (
	"context"
	"fmt"
	"os/exec"
	"syscall"
)

// Process is a long-running child whose output goes to a [Log].
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // the exit status; set before exited closes
}

// StartProcess starts cmd with both of its output streams sent to log.
func StartProcess(cmd *exec.Cmd, log *Log) (*Process, error) {
	cmd.Stdout, cmd.Stderr = log, log
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited returns a channel that closes once the process has ended and all of
// its output is in the log.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Stop sends SIGTERM and waits for the exit, which must have status 0. If ctx
// ends first, it kills the process.
func (p *Process) Stop(ctx context.Context) error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // if it has ended already, p.err says how
	select {
	case <-p.exited:
		return p.err
	case <-ctx.Done():
		p.Kill()
		return fmt.Errorf("waiting for the exit after SIGTERM: %w", ctx.Err())
	}
}

// SendKill sends SIGKILL, unless the process has ended.
func (p *Process) SendKill() { _ = p.cmd.Process.Kill() }

// Kill is SendKill, and waits for the exit.
func (p *Process) Kill() {
	p.SendKill()
	<-p.exited
}
