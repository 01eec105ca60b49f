package pgtest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"syscall"
)

// Pause stops every process of a throwaway cluster with SIGSTOP. Its connections
// stay open and get no answer. Resume may be called more than once, and must be before Close.
func (c *Cluster) Pause() (resume func() error, err error) {
	if c.server == nil {
		return nil, errors.New("only a throwaway cluster can be paused")
	}
	// The first process stops first, so that it starts no more. Each child has a process group of its own.
	pids := []int{c.server.PID()}
	if err := syscall.Kill(pids[0], syscall.SIGSTOP); err != nil {
		return nil, err
	}
	pids = append(pids, children(pids[0])...)
	signalAll := func(signal syscall.Signal) (err error) {
		for _, pid := range pids {
			if failure := syscall.Kill(pid, signal); !errors.Is(failure, syscall.ESRCH) {
				err = errors.Join(err, failure)
			}
		}
		return err
	}
	resume = sync.OnceValue(func() error { return signalAll(syscall.SIGCONT) })
	if err := signalAll(syscall.SIGSTOP); err != nil {
		return nil, errors.Join(err, resume())
	}
	return resume, nil
}

func children(parent int) (pids []int) {
	entries, _ := os.ReadDir("/proc") // a cluster that still answers is noticed
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // it may have ended
			if bytes.Contains(status, fmt.Appendf(nil, "\nPPid:\t%d\n", parent)) {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}
