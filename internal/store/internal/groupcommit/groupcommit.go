// Package groupcommit queues writes for a store's one writer, which commits
// whatever is waiting together. Writes gather while the last commit syncs.
package groupcommit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddy-postern/postern/internal/store"
)

// MaxWaiting bounds the writes queued behind a stalled disk.
const MaxWaiting = 8192

// ErrClosed is why a store that was closed is unavailable.
var ErrClosed = errors.New("it is closed")

// A Write is one caller's part of a commit.
type Write[Work any] struct {
	// Work may be used only after Begin has returned true.
	Work Work
	// Err is this write's own failure, which leaves the others alone.
	Err error
	// taken is set by the writer when it begins, or by a caller that gives up, whichever is first.
	taken atomic.Bool
	done  chan struct{}
}

// Begin reports false for a write whose caller has given up. It must then be left alone.
func (w *Write[Work]) Begin() bool { return w.taken.CompareAndSwap(false, true) }

// abandon drops a write that has not begun, and so frees what it holds while the writer is stalled.
func (w *Write[Work]) abandon() {
	if w.Begin() {
		var none Work
		w.Work = none
	}
}

// Finish answers the caller. An error here is the whole commit's.
func (w *Write[Work]) Finish(err error) {
	if err != nil {
		w.Err = store.Unavailable(err)
	}
	close(w.done)
}

// A Queue holds the waiting writes, and the life of the goroutine that takes them.
type Queue[Work any] struct {
	// Waiting is for that goroutine to receive from.
	Waiting chan *Write[Work]
	// Closing is closed when it should return.
	Closing chan struct{}

	started sync.Once
	tried   chan struct{}
	closed  chan struct{}
}

// New returns an empty queue.
func New[Work any]() *Queue[Work] {
	return &Queue[Work]{
		Waiting: make(chan *Write[Work], MaxWaiting), Closing: make(chan struct{}),
		tried: make(chan struct{}), closed: make(chan struct{}),
	}
}

// Start runs the writer, once. It calls markTried after each try at opening its store.
func (q *Queue[Work]) Start(writer func(markTried func())) {
	q.started.Do(func() {
		go func() {
			defer close(q.closed)
			writer(sync.OnceFunc(func() { close(q.tried) }))
		}()
	})
}

// Close stops the writer and waits for it. It must be called only once.
func (q *Queue[Work]) Close() {
	close(q.Closing)
	q.started.Do(func() { close(q.closed) })
	<-q.closed
}

// WaitForFirstTry keeps a request that comes during the start from being refused.
func (q *Queue[Work]) WaitForFirstTry(ctx context.Context) error {
	select {
	case <-q.tried:
		return nil
	case <-q.closed:
		return store.Unavailable(ErrClosed)
	case <-ctx.Done():
		return store.Unavailable(ctx.Err())
	}
}

// Submit queues the works in order and waits until they are durable. It returns
// the first error. If ctx ends, those that have not begun are dropped.
func (q *Queue[Work]) Submit(ctx context.Context, works ...Work) (err error) {
	writes := make([]Write[Work], len(works))
	queued := 0
	for ; queued < len(works) && err == nil; queued++ {
		writes[queued].Work, writes[queued].done = works[queued], make(chan struct{})
		select {
		case q.Waiting <- &writes[queued]:
		default:
			err = store.ErrBusy
			close(writes[queued].done)
		}
	}
	for i := range writes[:queued] {
		select {
		case <-writes[i].done:
		case <-q.closed:
			select {
			case <-writes[i].done:
			default:
				return store.Unavailable(ErrClosed)
			}
		case <-ctx.Done():
			for i := range writes[:queued] {
				writes[i].abandon()
			}
			return store.Unavailable(fmt.Errorf("a write has stalled: %w", ctx.Err()))
		}
		err = cmp.Or(err, writes[i].Err)
	}
	return err
}

// bulkStep leaves room in the queue for intake.
const bulkStep = 256

// SubmitAll is Submit for any number of works, a few at a time. None runs after the return.
func (q *Queue[Work]) SubmitAll(ctx context.Context, works []Work) error {
	for some := range slices.Chunk(works, bulkStep) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := q.Submit(context.WithoutCancel(ctx), some...); err != nil {
			return err
		}
	}
	return nil
}

// Refuse fails every write for a while, and reports whether the store is still open.
func (q *Queue[Work]) Refuse(duration time.Duration, cause error) bool {
	over := time.After(duration)
	for {
		select {
		case write := <-q.Waiting:
			write.Finish(cause)
		case <-over:
			return true
		case <-q.Closing:
			return false
		}
	}
}

// CatchPanic returns a panic in call as an error. A store's own goroutines
// use it, since a panic there would end Caddy and every site with it.
func CatchPanic(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a bug in Postern: %v", cause)
		}
	}()
	return call()
}
