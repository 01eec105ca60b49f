package embedded

import (
	"context"
	"sync"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
)

// A waiter waits for the next attempt at an event's default target.
type waiter struct {
	admitted *event.Event
	done     chan struct{}
}

func (w *waiter) isSatisfiedBy(current *event.Event) bool {
	return current.Seq == w.admitted.Seq &&
		current.Delivery(event.DefaultTarget).HasProgressedFrom(w.admitted.Delivery(event.DefaultTarget))
}

func (w *waiter) getQueue() event.QueueID {
	return event.QueueID{Endpoint: w.admitted.Endpoint, Target: event.DefaultTarget}
}

type waiters struct {
	mu  sync.Mutex
	all map[*waiter]struct{}
}

func (s *waiters) add(w *waiter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all[w] = struct{}{}
}

// release ends the waits for which isDone is true.
func (s *waiters) release(isDone func(*waiter) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for w := range s.all {
		if isDone(w) {
			close(w.done)
			delete(s.all, w)
		}
	}
}

func (s *waiters) notifyChange(current *event.Event) {
	s.release(func(w *waiter) bool { return w.isSatisfiedBy(current) })
}

func (s *waiters) notifyPause(isPaused func(event.QueueID) bool) {
	s.release(func(w *waiter) bool { return isPaused(w.getQueue()) })
}

// WaitForAttempt implements store.Inbox.
func (s *Store) WaitForAttempt(ctx context.Context, admitted *event.Event) error {
	own := &waiter{admitted: admitted, done: make(chan struct{})}
	s.waiters.add(own)
	defer s.waiters.release(func(w *waiter) bool { return w == own })
	// The attempt may have ended before the wait began.
	var row *index.Row
	err := s.view(ctx, func(db *database) (err error) {
		row, err = db.index.GetRow(admitted.Seq)
		return err
	})
	if err != nil || own.isSatisfiedBy(row.Event) || s.scheduler.IsPaused(own.getQueue()) {
		return err
	}
	select {
	case <-own.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
