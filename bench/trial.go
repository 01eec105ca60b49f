package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/caddy-postern/postern/internal/testing/load"
	"github.com/caddy-postern/postern/internal/testing/pgtest"
)

const mib = 1 << 20

// A trial is one run of a scenario. Its methods are for one goroutine.
type trial struct {
	scenario
	options
	out     io.Writer
	binary  string
	dir     string          // for the files of the present scope
	cluster *pgtest.Cluster // nil unless the store is PostgreSQL

	cleanups []func() error
	// latest is the server whose log is shown with a failure.
	latest *server
	missed []error
	// peakMemory is that of a comparison's work, over all of its rounds.
	peakMemory int64
}

// execute returns the scenario's own error, and one for each bound that it missed.
func (t *trial) execute(ctx context.Context, binary string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, t.timeout, fmt.Errorf("the run outlasted -timeout %s", t.timeout))
	defer cancel()
	t.binary, t.dir = binary, t.parentDir
	if err := os.MkdirAll(t.dir, 0o700); err != nil {
		return err
	}
	err := t.scope(func() error {
		if err := t.prepareStorage(ctx); err != nil {
			return err
		}
		return t.run(ctx, t)
	})
	return errors.Join(append(t.missed, err)...)
}

// scope gives work a directory of its own. Afterwards it runs the cleanups that work added, last first.
func (t *trial) scope(work func() error) (err error) {
	outerDir, outerCleanups := t.dir, t.cleanups
	dir, err := os.MkdirTemp(outerDir, "postern-bench-")
	if err != nil {
		return err
	}
	t.dir, t.cleanups = dir, nil
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			err = errors.Join(err, cleanup())
		}
		err = errors.Join(err, os.RemoveAll(dir))
		t.dir, t.cleanups, t.latest = outerDir, outerCleanups, nil
	}()
	if err = work(); err != nil && t.latest != nil {
		err = fmt.Errorf("%w\nfrom the server's logs:\n%s", err, t.latest.logExcerpt())
	}
	return err
}

func (t *trial) cleanup(do func() error) { t.cleanups = append(t.cleanups, do) }

// note prints a figure that has no bound.
func (t *trial) note(format string, args ...any) { fmt.Fprintf(t.out, "        "+format+"\n", args...) }

// target prints a figure, and whether it is what was aimed at.
func (t *trial) target(met bool, format string, args ...any) {
	mark := "ok      "
	if !met {
		mark = "MISSED  "
	}
	fmt.Fprintf(t.out, mark+format+"\n", args...)
}

// check is target for a bound that must be met, or the run fails in the end.
func (t *trial) check(met bool, format string, args ...any) {
	t.target(met, format, args...)
	if !met {
		t.missed = append(t.missed, fmt.Errorf(format, args...))
	}
}

// checkSpeed is check for a time or a rate, which -untimed excuses.
func (t *trial) checkSpeed(met bool, format string, args ...any) {
	if t.untimed {
		t.target(met, format, args...)
	} else {
		t.check(met, format, args...)
	}
}

func (t *trial) checkMemory(when string, peak, bound int64) {
	t.check(peak > 0 && peak <= bound, "peak memory %s: %d MiB (at most %d)", when, peak/mib, bound/mib)
}

// waitUntil repeats try until it succeeds, and returns its last error if that takes over limit.
func waitUntil(ctx context.Context, limit time.Duration, try func() error) error {
	for deadline := time.Now().Add(limit); ; {
		err := try()
		if err == nil || time.Now().After(deadline) || load.Sleep(ctx, 20*time.Millisecond) != nil {
			return err
		}
	}
}

// since is time.Since for printing.
func since(start time.Time) time.Duration { return time.Since(start).Round(time.Millisecond) }
