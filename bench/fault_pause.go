package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/caddy-postern/postern/internal/testing/load"
)

// The pauses are spread over this range, in which every lease runs out and some queries time out.
const (
	shortestPause = 12 * time.Second
	longestPause  = 22 * time.Second
)

func postgresPause(ctx context.Context, t *trial) error {
	a, errA := t.newServer(ctx, queueSite())
	b, errB := t.newServer(ctx, queueSite())
	if err := cmp.Or(errA, errB); err != nil {
		return err
	}
	b.store, b.events, b.app = a.store, a.events, a.app
	b.sender = b.senderTo(endpointName, secret)
	// An app that takes its time keeps attempts under way on both nodes.
	a.app.Exact, a.app.Work = true, func(int, *http.Request) int {
		time.Sleep(50 * time.Millisecond)
		return http.StatusOK
	}
	if err := cmp.Or(a.startWithApp(ctx), b.start(ctx)); err != nil {
		return err
	}

	provider := load.NewProvider()
	for n := range t.trials {
		length := shortestPause + (longestPause-shortestPause)*time.Duration(n)/time.Duration(max(1, t.trials-1))
		before := a.app.Totals().Repeats
		err := t.pauseUnderLoad(ctx, length, provider, a.sender, b.sender)
		if err == nil {
			err = provider.Finish(ctx, a.sender, a.app)
		}
		if err == nil {
			_, err = a.awaitEmptyQueue(ctx)
		}
		if err != nil {
			return fmt.Errorf("a pause of %s: %w", length, err)
		}
		repeats := a.app.Totals().Repeats - before
		t.check(repeats == 0, "events repeated after a pause of %s: %d", length, repeats)
	}
	const dropped = "lease had passed to another node"
	t.note(
		"results dropped because the %s: %d; refusals: %v",
		dropped,
		a.logged(dropped)+b.logged(dropped),
		provider.Tally().Refusals,
	)
	return a.checkNothingLost(ctx, provider)
}

func (t *trial) pauseUnderLoad(
	ctx context.Context,
	length time.Duration,
	provider *load.Provider,
	senders ...*load.Sender,
) error {
	defer provider.Flood(ctx, senders...)()
	if err := provider.AwaitMore(ctx, t.events); err != nil {
		return err
	}
	resume, err := t.cluster.Pause()
	if err != nil {
		return err
	}
	return cmp.Or(load.Sleep(ctx, length), resume(), provider.AwaitMore(ctx, t.events))
}
