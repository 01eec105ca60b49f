package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/caddy-postern/postern/internal/event"
)

// A step is one timed part of a bulk operation.
type step struct {
	name   string
	took   time.Duration
	memory int64 // the peak of the server that did it
}

// atTwoSizes returns a benchmark that shows whether an operation's cost grows faster than its size.
func atTwoSizes(
	operation func(ctx context.Context, t *trial, count int) ([]step, error),
) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		counts := [2]int{t.events / 10, t.events}
		var steps [2][]step
		for i, count := range counts {
			err := t.scope(func() (err error) {
				steps[i], err = operation(ctx, t, count)
				return err
			})
			if err != nil {
				return fmt.Errorf("%d events: %w", count, err)
			}
		}
		for n, large := range steps[1] {
			for i, count := range counts {
				s := steps[i][n]
				t.note(
					"%s: %d events in %.1f ms, %.0f/s; peak memory %s MiB",
					s.name,
					count,
					milliseconds(s.took),
					float64(count)/s.took.Seconds(),
					mebibytes(s.memory),
				)
			}
			t.note(
				"ten times the events took %.1f times as long; target: about 10 at most",
				large.took.Seconds()/steps[0][n].took.Seconds(),
			)
		}
		return nil
	}
}

func timeReplay(ctx context.Context, t *trial, count int) ([]step, error) {
	s, err := t.startFilled(ctx, count, event.Dead)
	if err != nil {
		return nil, err
	}
	replaying, delivering, err := s.commandAndDrain(ctx, count, "Replayed", "replay", "--state", "dead", "--yes")
	return []step{replaying, delivering}, err
}

// timeBackup saves waiting events, so that delivering them proves the restored copy whole.
func timeBackup(ctx context.Context, t *trial, count int) ([]step, error) {
	s, err := t.startFilled(ctx, count, event.Pending)
	if err != nil {
		return nil, err
	}
	file := filepath.Join(s.DataDir(), "..", "inbox.backup")
	saving, _, err := s.commandAndDrain(ctx, count, "Saved", "backup", file)
	if err != nil {
		return nil, err
	}
	// The pause comes back with the events.
	var storeErr, appErr error
	s.store, storeErr = t.newStore(ctx)
	s.app, appErr = t.newApp(s.events)
	if err := cmp.Or(storeErr, appErr, s.startWithApp(ctx)); err != nil {
		return nil, err
	}
	restoring, _, err := s.commandAndDrain(ctx, count, "Restored", "restore", file)
	return []step{saving, restoring}, err
}

// commandAndDrain times `caddy postern args...`, which must report the verb and the count, and then the delivery of the events.
func (s *server) commandAndDrain(
	ctx context.Context,
	count int,
	verb string,
	args ...string,
) (command, delivery step, err error) {
	took, _, err := s.timed(ctx, args[0], func() error {
		output, err := s.Postern(ctx, args...)
		expected := fmt.Sprintf("%s %d ", verb, count)
		if err == nil && !strings.Contains(strings.ReplaceAll(output.Stdout, ",", ""), expected) {
			return fmt.Errorf("%s did not say %q:\n%s", args[0], expected, output.Stdout)
		}
		return err
	})
	if err != nil {
		return command, delivery, err
	}
	res, err := s.drain(ctx, args[0]+"-delivery", count)
	delivering := time.Duration(float64(count) / res.delivered * float64(time.Second))
	return step{args[0], took, res.memory}, step{"delivery", delivering, res.memory}, err
}
