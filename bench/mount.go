package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
)

// errCannotMount is why a run that needs a file system of its own did not take place.
var errCannotMount = errors.New(
	"this run did not take place: it mounts a file system of its own, which needs Linux and root, or CAP_SYS_ADMIN in a container",
)

// runTool runs a system program. No interrupt cuts it short, since that could leave a mount behind.
func runTool(name string, args ...string) error {
	if output, err := exec.CommandContext(context.Background(), name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %v: %w: %s", name, args, err, output)
	}
	return nil
}

// mountStore puts the server's store on a new file system until the end of the scope. Args are for mount(8).
func (s *server) mountStore(args ...string) error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errCannotMount
	}
	dir := s.store.place
	if err := runTool("mount", append(args, dir)...); err != nil {
		return fmt.Errorf("%w: %w", errCannotMount, err)
	}
	s.t.cleanup(func() error {
		s.Kill()
		return runTool("umount", "--lazy", dir)
	})
	return nil
}
