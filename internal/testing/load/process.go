package load

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"sync"
	"time"
)

// CPUTick is the unit that Linux reports CPU time in, on every architecture that Go supports.
const CPUTick = 10 * time.Millisecond

const memoryInterval = 20 * time.Millisecond

// CPUTime returns the user and system time that a process has used so far.
// It fails where there is no /proc.
func CPUTime(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	// Fields are counted from the end of the program's name, which may hold spaces.
	const userField = 11
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	var user, system int64
	if _, err := fmt.Sscan(
		string(bytes.Join(fields[min(userField, len(fields)):], []byte(" "))),
		&user,
		&system,
	); err != nil {
		return 0, fmt.Errorf("reading the CPU time of process %d: %w", pid, err)
	}
	return time.Duration(user+system) * CPUTick, nil
}

// WatchMemory samples a process's anonymous memory until ctx ends. The returned
// function gives the peak so far in bytes, or zero where there is no /proc.
//
// The kernel's own high-water mark will not do: it counts mapped files, which
// are most of Badger's footprint and are given back under pressure.
func WatchMemory(ctx context.Context, pid int) (peak func() int64) {
	var mu sync.Mutex
	var highest int64
	peak = func() int64 {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // a process that has ended adds nothing
		_, field, _ := bytes.Cut(status, []byte("\nRssAnon:"))
		var kib int64
		_, _ = fmt.Sscan(string(field), &kib)
		mu.Lock()
		defer mu.Unlock()
		highest = max(highest, kib<<10)
		return highest
	}
	go func() {
		for Sleep(ctx, memoryInterval) == nil {
			peak()
		}
	}()
	return peak
}
