package embedded

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/internal/groupcommit"
)

// The index is flushed flushDelay after a change, or sooner once flushThreshold entries
// are waiting. At maxUnflushed, which bounds their memory, the writer waits for the flush.
const (
	flushDelay     = time.Second
	flushThreshold = 2048
	maxUnflushed   = 4 * flushThreshold
)

// A flusher writes the index behind the log, on a goroutine of its own.
type flusher struct {
	index *index.Index
	// changed and full are signals. failed gets the error that ends the flusher.
	changed, full chan struct{}
	failed        chan error
	stop          func()
}

func startFlusher(behind *index.Index) *flusher {
	f := &flusher{
		index:   behind,
		changed: make(chan struct{}, 1),
		full:    make(chan struct{}, 1),
		failed:  make(chan error, 1),
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { f.failed <- groupcommit.CatchPanic(func() error { return f.run(ctx) }) })
	f.stop = func() {
		cancel()
		running.Wait()
	}
	f.schedule() // a start may have replayed the log
	return f
}

func (f *flusher) run(ctx context.Context) error {
	for {
		select {
		case <-f.changed:
		case <-ctx.Done():
			return nil
		}
		select {
		case <-f.full:
		case <-time.After(flushDelay):
		case <-ctx.Done():
			return nil
		}
		// While space is low the index falls behind, which loses nothing: the log is the record.
		if err := f.index.Flush(); errors.Is(err, errDiskFull) {
			signal(f.changed)
		} else if err != nil {
			return err
		}
	}
}

// schedule arranges a flush of what has been applied.
func (f *flusher) schedule() {
	count := f.index.CountDirty()
	if count >= flushThreshold {
		signal(f.full)
	}
	if count > 0 {
		signal(f.changed)
	}
}

// limitBacklog flushes now if the index is too far behind.
func (f *flusher) limitBacklog() error {
	if f.index.CountDirty() < maxUnflushed {
		return nil
	}
	return groupcommit.CatchPanic(f.index.Flush)
}

func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
