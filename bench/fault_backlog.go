package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/caddy-postern/postern/internal/testing/load"
)

const (
	// faultMemory bounds the server's anonymous memory in every fault run that measures it.
	faultMemory  = 256 * mib
	restartBound = 3 * time.Second
	// steadyRatio is the least that the rate of one tenth of a long run may be of another's.
	steadyRatio = 0.7
	tenths      = 10
)

func backlog(ctx context.Context, t *trial) error {
	s, err := t.newServer(ctx, queueSite())
	if err == nil {
		err = s.start(ctx)
	}
	if err != nil {
		return err
	}
	var rates [tenths]float64
	for i := range tenths {
		first, end := t.events*i/tenths, t.events*(i+1)/tenths
		took, cpu, err := s.timed(ctx, "intake", func() error {
			_, err := s.sender.Send(ctx, load.Batch{First: first, Count: end - first})
			return err
		})
		if err != nil {
			return err
		}
		// Other programs distort the CPU time less than the rate.
		rates[i] = float64(end-first) / took.Seconds()
		t.note(
			"up to %7d: %5.0f events/s, %3d µs of server CPU each, peak memory %3d MiB",
			end,
			rates[i],
			cpu.Microseconds()/int64(end-first),
			s.peakMemory()/mib,
		)
	}
	t.checkMemory("while filling", s.peakMemory(), faultMemory)
	ratio := rates[tenths-1] / rates[0]
	t.checkSpeed(
		ratio >= steadyRatio,
		"rate of the last tenth over the first: %.2f (at least %.2f)",
		ratio,
		steadyRatio,
	)

	s.Kill()
	if err := s.timeRestart(ctx, "a kill", t.events); err != nil {
		return err
	}
	// A little more traffic lets the heap reach its working size.
	more := load.Batch{First: t.events + 1, Count: t.events / 50}
	if _, err := s.sender.Send(ctx, more); err != nil {
		return fmt.Errorf("after the restart: %w", err)
	}
	t.checkMemory(fmt.Sprintf("after the restart and %d more events", more.Count), s.peakMemory(), faultMemory)
	return s.checkPending(ctx, more.First+more.Count)
}

// timeRestart starts a server that has ended, and sends it one event.
func (s *server) timeRestart(ctx context.Context, after string, serial int) error {
	started := time.Now()
	if err := cmp.Or(s.launch(ctx), s.sender.Post(ctx, serial).Acknowledged()); err != nil {
		return fmt.Errorf("restarting after %s: %w", after, err)
	}
	took := since(started)
	s.t.checkSpeed(
		took < restartBound,
		"from a restart after %s to the first acknowledgement: %s (under %s)",
		after,
		took,
		restartBound,
	)
	return nil
}

func (s *server) checkPending(ctx context.Context, acknowledged int) error {
	counts, err := s.counts(ctx)
	s.t.check(counts["pending"] == acknowledged, "pending: %d of %d acknowledged", counts["pending"], acknowledged)
	return err
}
