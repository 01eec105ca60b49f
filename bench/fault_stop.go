package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/caddy-postern/postern/internal/testing/harness"
	"github.com/caddy-postern/postern/internal/testing/load"
)

const (
	stopBound = 30 * time.Second
	// stopTimeout is longer, so that a stop that misses its bound is still measured.
	stopTimeout = 2 * stopBound
)

func stopStalled(ctx context.Context, t *trial) error {
	s, stall, err := t.startStallable(ctx)
	if err != nil {
		return err
	}
	provider := load.NewProvider()
	stopFlood := provider.Flood(ctx, s.sender)
	defer stopFlood()
	if err := provider.AwaitMore(ctx, t.events); err != nil {
		return err
	}
	resume, err := stall()
	// The server needs a moment to run into the stall.
	if err := cmp.Or(err, load.Sleep(ctx, 200*time.Millisecond)); err != nil {
		return err
	}

	// A thread that waits for a frozen disk keeps the kernel from ending its process,
	// so what is timed is Caddy's last log line, which comes just before it exits.
	stopping, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	started, exited := time.Now(), make(chan error, 1)
	go func() { exited <- s.Stop(stopping) }()
	_, err = s.Log.Wait(stopping, harness.Match{"msg": "shutdown complete"})
	took := since(started)
	stopFlood()
	if err := errors.Join(err, resume(), <-exited); err != nil {
		return fmt.Errorf("no clean stop in %s: %w", took, err)
	}
	t.checkSpeed(took <= stopBound, "from SIGTERM to the end of the shutdown: %s (at most %s)", took, stopBound)

	if err := s.start(ctx); err != nil {
		return err
	}
	return s.checkNothingLost(ctx, provider)
}

func stopEmptied(ctx context.Context, t *trial) error {
	var slowest time.Duration
	for n := range t.trials {
		err := t.scope(func() error {
			// The first stop comes at once, and later ones find the store further into its recovery.
			took, err := emptyAndStop(ctx, t, t.duration*time.Duration(n)/time.Duration(t.trials))
			slowest = max(slowest, took)
			return err
		})
		if err != nil {
			return fmt.Errorf("trial %d: %w", n+1, err)
		}
	}
	t.checkSpeed(
		slowest <= stopBound,
		"slowest of %d stops: %s (at most %s); the admin API and the other site answered before each",
		t.trials,
		slowest,
		stopBound,
	)
	return nil
}

func emptyAndStop(ctx context.Context, t *trial, wait time.Duration) (took time.Duration, err error) {
	s, err := t.newServer(ctx, queueSite())
	if err == nil {
		err = s.startWithApp(ctx)
	}
	if err != nil {
		return 0, err
	}
	provider := load.NewProvider()
	defer provider.Flood(ctx, s.sender)()
	if err := provider.AwaitMore(ctx, t.events); err != nil {
		return 0, err
	}
	entries, err := os.ReadDir(s.store.place)
	for _, entry := range entries {
		// The server may put a new file in a directory that is being removed.
		err = cmp.Or(
			err,
			waitUntil(
				ctx,
				load.WaitTimeout,
				func() error { return os.RemoveAll(filepath.Join(s.store.place, entry.Name())) },
			),
		)
	}
	err = cmp.Or(err, load.Sleep(ctx, wait))
	_, statusErr := s.admin(ctx, http.MethodGet, "/postern/status")
	if err := cmp.Or(err, statusErr, s.visitOtherSite(ctx)); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	started := time.Now()
	err = s.Stop(ctx)
	return since(started), err
}
