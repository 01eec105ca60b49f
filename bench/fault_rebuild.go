package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/testing/load"
)

const (
	rebuildBound = time.Minute
	// longestSilence is how long a rebuild may go without a line of progress.
	longestSilence = 10 * time.Second
)

func rebuild(ctx context.Context, t *trial) error {
	s, err := t.newFilledServer(ctx, t.events, event.Pending)
	if err != nil {
		return err
	}
	if err := s.timeRestart(ctx, "a clean stop", t.events); err != nil {
		return err
	}
	t.checkMemory("after that restart", s.peakMemory(), faultMemory)

	s.Kill()
	started := time.Now()
	if err := cmp.Or(os.RemoveAll(filepath.Join(s.store.place, "index")), s.launch(ctx)); err != nil {
		return err
	}
	var visits int
	var slowest time.Duration
	_, _, err = s.timed(ctx, "postern", func() (err error) {
		for err == nil && (visits == 0 || s.logged("store is open") == 0) {
			visited := time.Now()
			err = s.visitOtherSite(ctx)
			visits, slowest = visits+1, max(slowest, since(visited))
			if s.logged("store is unavailable") > 0 {
				return errors.New("the rebuild failed")
			}
			err = cmp.Or(err, load.Sleep(ctx, 50*time.Millisecond))
		}
		return err
	})
	if err != nil {
		return err
	}
	took := since(started)
	t.checkSpeed(
		took < rebuildBound,
		"from the start to the end of a rebuild of %d events: %s (under %s)",
		t.events,
		took,
		rebuildBound,
	)
	t.checkMemory("in the rebuild", s.peakMemory(), faultMemory)
	t.note("the other site answered all %d visits meanwhile, the slowest in %s", visits, slowest)
	lines := s.logged("rebuilding the index")
	t.checkSpeed(lines > int(took/longestSilence), "lines of progress in the log: %d", lines)
	t.check(s.damageReported(), "the damage is reported: %s", s.store.findings())
	outcome := s.sender.Post(ctx, 0).Outcome()
	t.check(outcome == "200 duplicate", "the oldest event, sent again: %s", outcome)

	s.Kill()
	if err := s.timeRestart(ctx, "a kill", t.events+1); err != nil {
		return err
	}
	return s.checkPending(ctx, t.events+2)
}
