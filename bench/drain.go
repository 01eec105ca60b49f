package main

import (
	"context"
	"slices"
	"time"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/testing/load"
	"github.com/caddy-postern/postern/internal/testing/pgtest"
)

// The sides that deliver a backlog.
var (
	draining       = side{"postern", backlogJob{}.play}
	besideSnapshot = side{"snapshot", backlogJob{openSnapshot: true}.play}
)

// A backlogJob delivers events that were in the store before the server started.
type backlogJob struct{ openSnapshot bool }

// drain returns a benchmark that needs no baseline: it compares the parts of one drain.
// Target is the least rate that is aimed at, or zero.
func drain(target float64) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		results, err := t.alternate(ctx, []side{draining})
		if err == nil && target > 0 {
			rate := median(results[0], deliveredRate.of)
			t.target(rate >= target, "delivered: %.0f/s; target: at least %.0f", rate, target)
		}
		return err
	}
}

func (j backlogJob) play(ctx context.Context, t *trial, name string) (result, error) {
	s, err := t.startFilled(ctx, t.events, event.Pending)
	if err != nil {
		return result{}, err
	}
	if j.openSnapshot {
		release, err := pgtest.OpenSnapshot(ctx, s.store.place)
		if err != nil {
			return result{}, err
		}
		t.cleanup(release)
	}
	res, err := s.drain(ctx, name, t.events)
	if err != nil {
		return res, err
	}
	// The tenths differ if an event's cost depends on how many wait behind it, or on how many went before.
	rates := arrivalRates(s.app.Receipts(t.events), tenths)
	share := slices.Min(rates) / median(rates, func(rate float64) float64 { return rate })
	t.target(
		share >= steadyRatio,
		"steady: the slowest tenth at %.2f of the median (at least %.2f), the first at %.2f of the last; each: %.0f",
		share,
		steadyRatio,
		rates[0]/rates[tenths-1],
		rates,
	)
	return res, nil
}

// drain resumes deliveries, waits for count events and ends the round.
func (s *server) drain(ctx context.Context, part string, count int) (res result, err error) {
	_, cpu, err := s.timed(ctx, part, func() error {
		if err := s.resume(ctx); err != nil {
			return err
		}
		return s.app.Await(ctx, count)
	})
	if err != nil {
		return res, err
	}
	res.delivered, res.cpu = arrivalRates(s.app.Receipts(count), 1)[0], cpu/time.Duration(count)
	res.memory, err = s.audit(ctx, count)
	return res, err
}

// arrivalRates sorts the receipts by time, and returns the events a second in each of so many equal parts.
func arrivalRates(receipts []load.Receipt, parts int) []float64 {
	slices.SortFunc(receipts, func(a, b load.Receipt) int { return a.First.Compare(b.First) })
	rates := make([]float64, parts)
	for i := range rates {
		first, last := (len(receipts)-1)*i/parts, (len(receipts)-1)*(i+1)/parts
		rates[i] = float64(last-first) / receipts[last].First.Sub(receipts[first].First).Seconds()
	}
	return rates
}
