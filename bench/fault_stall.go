package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/caddy-postern/postern/internal/testing/load"
)

// batchBytes is what either store commits at once. A batch that had begun before
// its senders were refused may still be committed, and a resend is then a duplicate.
const batchBytes = 8 * mib

// A stall makes a store stop answering until resume is called, or else until the end of the scope.
type stall func() (resume func() error, err error)

// startStallable starts a server and its app, on a store that can be stalled.
func (t *trial) startStallable(ctx context.Context) (*server, stall, error) {
	s, err := t.newServer(ctx, queueSite())
	if err != nil {
		return nil, nil, err
	}
	begin := t.cluster.Pause
	if t.storeKind == badgerKind {
		disk, err := s.mountImage()
		if err != nil {
			return nil, nil, err
		}
		begin = disk.freeze
	}
	s.app.Exact = true
	return s, func() (func() error, error) {
		resume, err := begin()
		if err == nil {
			t.cleanup(resume)
		}
		return resume, err
	}, s.startWithApp(ctx)
}

func stalledStore(ctx context.Context, t *trial) error {
	s, stall, err := t.startStallable(ctx)
	if err != nil {
		return err
	}
	// The uploads are numbered below these two.
	before, after := t.events, t.events+1
	if err := s.deliverOne(ctx, before); err != nil {
		return err
	}
	resume, err := stall()
	if err != nil {
		return err
	}

	// The uploads go in waves, each of which waits until the server gives up on its store.
	waves, cancel := context.WithTimeout(ctx, time.Duration(t.events/t.connections+1)*load.WaitTimeout)
	defer cancel()
	var mu sync.Mutex
	outcomes, started := map[string]int{}, time.Now()
	_, err = s.sender.Send(waves, load.Batch{Count: t.events, Check: func(a load.Answer) error {
		mu.Lock()
		defer mu.Unlock()
		outcomes[a.Outcome()]++
		if a.Status != http.StatusServiceUnavailable {
			return fmt.Errorf("expected 503 from a stalled store, but got %s", a.Outcome())
		}
		return nil
	}})
	if err := cmp.Or(err, s.visitOtherSite(ctx)); err != nil {
		return err
	}
	t.note(
		"%d uploads of %d bytes, %d at a time, were refused in %s: %v; the other site serves",
		t.events,
		t.shape.Size,
		t.connections,
		since(started),
		outcomes,
	)
	t.checkMemory("during the stall", s.peakMemory(), faultMemory)

	// Writes are committed in order, so any that were left waiting come before this one.
	if err := cmp.Or(resume(), s.deliverOne(ctx, after)); err != nil {
		return fmt.Errorf("after the stall: %w", err)
	}
	late, bound := s.app.Totals().Distinct-2, batchBytes/t.shape.Size+1
	t.check(
		late <= bound,
		"refused uploads that were committed later: %d (at most %d, the batch that had begun)",
		late,
		bound,
	)
	t.checkMemory("with the recovery", s.peakMemory(), faultMemory)
	return nil
}

// deliverOne sends an event until it is acknowledged, and waits until it and all others have gone out.
func (s *server) deliverOne(ctx context.Context, serial int) error {
	if err := waitUntil(
		ctx,
		load.WaitTimeout,
		func() error { return s.sender.Post(ctx, serial).Acknowledged() },
	); err != nil {
		return err
	}
	_, err := s.awaitEmptyQueue(ctx)
	if err == nil && s.app.Receipts(serial + 1)[serial].Count == 0 {
		return fmt.Errorf("event %d was acknowledged and is not pending, but the app never got it", serial)
	}
	return err
}
