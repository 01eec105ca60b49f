package main

import (
	"cmp"
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/testing/load"
)

// pace is the time between events at 1,000 a second.
const pace = time.Millisecond

const proxySite = "reverse_proxy {$APP}"

// The baselines.
var (
	plainProxy = side{"reverse_proxy", job{site: proxySite}.play}
	respond    = side{"respond", job{site: "respond ok", role: appGetsNothing}.play}
	bareDisk   = side{"append+fsync", timeSyncs}
)

// Postern's work.
var (
	queue  = side{"postern", job{site: queueSite()}.play}
	inline = side{"postern", job{site: directive(endpointName) + proxySite}.play}
	paced  = side{"postern", job{site: queueSite(), batch: load.Batch{Interval: pace}}.play}
	outage = side{
		"postern",
		job{site: queueSite(), role: appIsNotTimed, start: startWithoutApp, after: endOutage}.play,
	}
	forgeries = side{
		"postern",
		job{
			site:  queueSite(),
			role:  appGetsNothing,
			start: startForging,
			batch: load.Batch{Check: answered("401 signature_mismatch")},
		}.play,
	}
	duplicates = side{
		"postern",
		job{
			site:  queueSite(),
			role:  appIsNotTimed,
			start: startWithOriginals,
			batch: load.Batch{Check: answered("200 duplicate")},
		}.play,
	}
	besideSlow = side{"beside-slow", playBesideSlow}
)

func startWithoutApp(ctx context.Context, s *server) error { return s.start(ctx) }

func endOutage(ctx context.Context, s *server) error { return s.app.Listen(ctx) }

func startForging(ctx context.Context, s *server) error {
	s.sender = s.senderTo(endpointName, "whsec_guessed")
	return s.startWithApp(ctx)
}

func startWithOriginals(ctx context.Context, s *server) error {
	if err := s.startWithApp(ctx); err != nil {
		return err
	}
	_, err := job{}.send(ctx, s, 0, s.t.total())
	return err
}

// playBesideSlow gives a second endpoint as many events as the first will get,
// and an app that takes a second over each until the clock has stopped.
func playBesideSlow(ctx context.Context, t *trial, name string) (result, error) {
	var slowApp *load.App
	var released atomic.Bool
	start := func(ctx context.Context, s *server) (err error) {
		if slowApp, err = t.newApp(s.events); err != nil {
			return err
		}
		slowApp.Work = func(int, *http.Request) int {
			if !released.Load() {
				time.Sleep(time.Second)
			}
			return http.StatusOK
		}
		s.site += directive("slow", "to "+slowApp.Addr, "concurrency {$CONCURRENCY}")
		if err := cmp.Or(slowApp.Listen(ctx), s.startWithApp(ctx)); err != nil {
			return err
		}
		_, err = s.senderTo("slow", secret).Send(ctx, load.Batch{Count: t.events})
		return err
	}
	release := func(context.Context, *server) error {
		released.Store(true)
		return slowApp.Await(ctx, t.events)
	}
	res, err := job{site: queueSite(), start: start, after: release}.play(ctx, t, name)
	if err != nil {
		return res, err
	}
	return res, slowApp.Audit(t.events)
}

// compareFullDatabase fills one database with delivered events of the endpoint under
// test. The rounds can share it, since each has event IDs of its own.
func compareFullDatabase(ctx context.Context, t *trial) error {
	h, historyErr := newHistory(t.stored, t.endpoints)
	checker, secretErr := stripeSecret(secret, "")
	full, err := t.newStore(ctx)
	if err := cmp.Or(historyErr, secretErr, err); err != nil {
		return err
	}
	err = t.fill(ctx, full, h.count, func(serial int) seed {
		s := h.nth(serial)
		s.endpoint, s.secret, s.state = endpointName, checker, event.Delivered
		return s
	})
	if err != nil {
		return err
	}
	startOnFull := func(ctx context.Context, s *server) error {
		s.store = full
		return s.startWithApp(ctx)
	}
	return compare(
		side{"full", job{site: queueSite(), start: startOnFull}.play},
		side{"empty", queue.play},
		deliveredRate,
		0.7,
	)(
		ctx,
		t,
	)
}
