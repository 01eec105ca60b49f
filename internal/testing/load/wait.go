package load

import (
	"context"
	"fmt"
	"time"
)

// WaitTimeout is how long something that should take a moment may take. A wait for many
// events ends only when none has come for this long, so a slow machine is not a failure.
const WaitTimeout = 30 * time.Second

// Sleep waits for length, or returns why ctx ended first.
func Sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// await calls check at each signal until it is done, or until its count has stopped growing.
func await(ctx context.Context, signals <-chan struct{}, check func() (count int, done bool)) error {
	ticker := time.NewTicker(WaitTimeout)
	defer ticker.Stop()
	atLastTick, done := check()
	for ; !done; _, done = check() {
		select {
		case <-signals:
		case <-ticker.C:
			count, _ := check()
			if count == atLastTick {
				return fmt.Errorf("no progress for %s", WaitTimeout)
			}
			atLastTick = count
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// signal wakes await. The channel needs a buffer of one.
func signal(signals chan<- struct{}) {
	select {
	case signals <- struct{}{}:
	default:
	}
}
