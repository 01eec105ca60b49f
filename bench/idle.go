package main

import (
	"cmp"
	"context"
	"strconv"

	"github.com/caddy-postern/postern/internal/testing/load"
)

// idleTarget is a percentage of one core.
const idleTarget = 1.0

// idle measures a server whose endpoints have had one event each, and then get none.
func idle(ctx context.Context, t *trial) error {
	const endpoints = 100
	name := func(serial int) string { return "shop" + strconv.Itoa(serial) }
	s, err := t.newServer(ctx, "")
	if err != nil {
		return err
	}
	for serial := range endpoints {
		s.site += directive(name(serial), "to {$APP}", "concurrency {$CONCURRENCY}")
	}
	err = s.startWithApp(ctx)
	for serial := 0; serial < endpoints && err == nil; serial++ {
		sender := s.senderTo(name(serial), secret)
		err = sender.Post(ctx, serial).Acknowledged()
		sender.Close()
	}
	if err != nil {
		return err
	}
	_, unknown := load.CPUTime(s.pid)
	if err := cmp.Or(unknown, s.app.Await(ctx, endpoints), load.Sleep(ctx, t.settle)); err != nil {
		return err
	}
	took, busy, err := s.timed(ctx, "postern", func() error { return load.Sleep(ctx, t.duration) })
	if err != nil {
		return err
	}
	share := 100 * busy.Seconds() / took.Seconds()
	t.target(
		share < idleTarget,
		"CPU: %.2f%% of a core (%s, counted in steps of %s); target: under %.0f%%",
		share,
		busy,
		load.CPUTick,
		idleTarget,
	)
	memory, err := s.audit(ctx, endpoints)
	t.target(memory <= memoryTarget, "peak memory: %s MiB; target: at most %d", mebibytes(memory), memoryTarget/mib)
	return err
}
