package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/caddy-postern/postern/internal/testing/load"
)

const (
	slowTargetCount       = 40
	slowTargetMemoryBound = 256 * mib

	startCPUBound    = 10 * time.Second
	startMemoryBound = 300 * mib
)

// measureSlowTargets delivers -uploads events to many targets, each of which takes -duration to answer.
func measureSlowTargets(ctx context.Context, t *trial) error {
	s, err := t.newServer(ctx, "")
	if err != nil {
		return err
	}
	var targetBlocks []string
	for index := range slowTargetCount - 1 {
		app, err := t.newApp(s.events)
		if err != nil {
			return err
		}
		s.targetApps = append(s.targetApps, app)
		targetBlocks = append(targetBlocks, fmt.Sprintf("target app%d {\nto %s\n}", index, app.Addr))
	}
	s.site = queueSite(targetBlocks...)
	for _, app := range s.apps() {
		app.Work = func(_ int, r *http.Request) int {
			_ = load.Sleep(r.Context(), t.duration) // the audit finds a request that was cut off
			return http.StatusOK
		}
		err = cmp.Or(err, app.Listen(ctx))
	}
	err = cmp.Or(err, s.start(ctx))
	for serial := 0; serial < t.uploads && err == nil; serial++ {
		err = s.sender.Post(ctx, serial).Acknowledged()
	}
	if err != nil {
		return err
	}
	for _, app := range s.targetApps {
		if err := app.Await(ctx, t.uploads); err != nil {
			return err
		}
	}
	memory, err := s.audit(ctx, t.uploads)
	t.checkMemory(fmt.Sprintf("with %d slow targets", slowTargetCount), memory, slowTargetMemoryBound)
	return err
}

// measureStart starts -endpoints endpoints on an empty store, and then on the same store again.
func measureStart(ctx context.Context, t *trial) error {
	s, err := t.newServer(ctx, "")
	if err != nil {
		return err
	}
	getName := func(index int) string { return "shop" + strconv.Itoa(index) }
	for index := range t.endpoints {
		s.site += directive(getName(index), "to {$APP}")
	}
	if err := s.app.Listen(ctx); err != nil {
		return err
	}
	for serial, when := range []string{"at the first start", "at a restart"} {
		if err := s.start(ctx); err != nil {
			return err
		}
		// The wait after the delivery lets the other endpoints finish starting.
		answer := s.senderTo(getName(t.endpoints-1), secret).Post(ctx, serial)
		if err := cmp.Or(answer.Acknowledged(), s.app.Await(ctx, serial+1), load.Sleep(ctx, t.settle)); err != nil {
			return err
		}
		cpuTime, err := load.CPUTime(s.pid)
		t.checkSpeed(cpuTime < startCPUBound, "CPU time %s: %s (under %s)", when, cpuTime, startCPUBound)
		t.checkMemory(when, s.peakMemory(), startMemoryBound)
		if err := cmp.Or(err, s.Stop(ctx)); err != nil {
			return err
		}
	}
	return nil
}
