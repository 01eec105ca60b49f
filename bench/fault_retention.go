package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/caddy-postern/postern/internal/testing/load"
)

const (
	// samples is how often the load sends its share and measures the segments.
	samples = 200
	// mostKept bounds the peak as a share of the bodies that were sent. Each event's row stays for longer than its body.
	mostKept = 0.6
)

func retention(ctx context.Context, t *trial) error {
	s, err := t.newServer(ctx, queueSite("keep "+t.keep.String()))
	if err == nil {
		err = s.startWithApp(ctx)
	}
	if err != nil {
		return err
	}
	share := max(1, t.events/samples)
	total, started := share*samples, time.Now()
	var sizes [samples]float64
	var bodies int
	for i := range samples {
		if _, err = s.sender.Send(ctx, load.Batch{First: i * share, Count: share}); err == nil && bodies == 0 {
			bodies, err = s.store.plainBodies()
		}
		sizes[i] = float64(s.store.segmentBytes()) / mib
		if err := cmp.Or(
			err,
			load.Sleep(ctx, time.Until(started.Add(t.duration*time.Duration(i+1)/samples))),
		); err != nil {
			return err
		}
	}
	var peaks []float64
	for tenth := range slices.Chunk(sizes[:], samples/tenths) {
		peaks = append(peaks, slices.Max(tenth))
	}
	t.note(
		"%d events, %d MiB, in %s with keep %s; peak MiB in each tenth: %.1f",
		total,
		total*t.shape.Size/mib,
		since(started),
		t.keep,
		peaks,
	)
	kept := slices.Max(peaks) * mib / float64(total*t.shape.Size)
	t.checkSpeed(
		kept > 0 && kept <= mostKept,
		"peak of the segments: %.2f of what was sent (at most %.2f)",
		kept,
		mostKept,
	)
	t.check(bodies > 0, "bodies found in the store's files under load: %d", bodies)

	// Expiry runs at least once a minute.
	err = cmp.Or(
		s.app.Await(ctx, total),
		waitUntil(ctx, t.keep+min(t.keep, time.Minute)+load.WaitTimeout, func() error {
			if bodies, err := s.store.plainBodies(); err != nil || bodies == 0 {
				return err
			}
			return errors.New("bodies are still in the store")
		}),
	)
	if err != nil {
		return err
	}
	t.note(
		"no file holds a body %s after the last delivery; the segments take %d bytes",
		since(s.app.Totals().Latest),
		s.store.segmentBytes(),
	)
	outcome := s.sender.Post(ctx, 0).Outcome()
	t.check(outcome == "200 duplicate", "the oldest event, sent again: %s", outcome)
	return s.app.Audit(total)
}
