package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/disk"

	"github.com/caddy-postern/postern/internal/testing/load"
)

const (
	storeUnavailable = "503 store_unavailable"
	// growthMiB is the space that returns, as when an operator enlarges a volume.
	growthMiB = 256
	// A server with no room is watched for several of its retries. It loops if it
	// takes more than busyShare of a core, or logs more than mostLines.
	watchFor  = 3 * time.Second
	busyShare = 0.5
	mostLines = 100
)

// A diskRun is a server whose store is on a small tmpfs, so that filling it harms nothing else.
type diskRun struct {
	*server
	provider *load.Provider
}

func fullDisk(ctx context.Context, t *trial) error {
	s, err := t.newServer(ctx, queueSite())
	if err != nil {
		return err
	}
	if err := s.mountStore(
		"-t",
		"tmpfs",
		"-o",
		fmt.Sprintf("nosuid,nodev,mode=0700,size=%dm", t.diskMiB),
		"postern-bench",
	); err != nil {
		return err
	}
	r := &diskRun{s, load.NewProvider()}
	if err := r.fillByIntake(ctx); err != nil {
		return err
	}
	acknowledged := r.provider.Tally().Acknowledged
	if err := cmp.Or(s.app.Listen(ctx), s.app.Await(ctx, acknowledged)); err != nil {
		return err
	}
	t.note("the app returned and got all %d, with %d MiB left free", acknowledged, r.free()/mib)
	grown := fmt.Sprintf("remount,size=%dm", t.diskMiB+growthMiB)
	if err := cmp.Or(runTool("mount", "-o", grown, s.store.place), r.expectRecovery(ctx, "the disk grew")); err != nil {
		return err
	}
	for _, fill := range []func(context.Context) error{r.fillWhileDown, r.fillUnderLoad} {
		if err := cmp.Or(fill(ctx), os.Remove(r.filler()), r.expectRecovery(ctx, "the filler went")); err != nil {
			return err
		}
	}
	return nil
}

func (r *diskRun) fillByIntake(ctx context.Context) error {
	if err := cmp.Or(r.start(ctx), r.floodUntilRefused(ctx, func() error { return nil })); err != nil {
		return err
	}
	acknowledged := r.provider.Tally().Acknowledged
	r.t.check(
		acknowledged > 0,
		"intake ended in 503 after %d events, with %d of %d MiB free",
		acknowledged,
		r.free()/mib,
		r.t.diskMiB,
	)
	for _, signal := range endSignals {
		// A restart flushes Badger's log, which may make room for a few more.
		if err := cmp.Or(
			r.end(ctx, signal),
			r.launch(ctx),
			r.floodUntilRefused(ctx, func() error { return nil }),
		); err != nil {
			return fmt.Errorf("after %s and a restart: %w", signal, err)
		}
		r.t.note(
			"restarted after %s: 503 again at %d events, and the other site serves",
			signal,
			r.provider.Tally().Acknowledged,
		)
	}
	return nil
}

// floodUntilRefused runs meanwhile under load, and then requires the answer of a store with no room, and no other failure.
func (r *diskRun) floodUntilRefused(ctx context.Context, meanwhile func() error) error {
	before := r.provider.Tally()
	stop := r.provider.Flood(ctx, r.sender)
	defer stop()
	err := cmp.Or(
		meanwhile(),
		r.provider.Await(
			ctx,
			func(now load.Tally) bool { return now.Refusals[storeUnavailable] > before.Refusals[storeUnavailable] },
		),
	)
	if now := r.provider.Tally(); now.Unanswered > before.Unanswered || len(now.Refusals) > 1 {
		return fmt.Errorf("expected only %s, but the answers were %+v", storeUnavailable, now)
	}
	return cmp.Or(err, r.visitOtherSite(ctx))
}

func (r *diskRun) expectRefusal(ctx context.Context) error {
	return cmp.Or(answered(storeUnavailable)(r.provider.SendOne(ctx, r.sender)), r.visitOtherSite(ctx))
}

// fillWhileDown leaves a crashed store only its ballast to recover in.
func (r *diskRun) fillWhileDown(ctx context.Context) error {
	r.Kill()
	if err := cmp.Or(r.fill(), r.launch(ctx), r.expectRefusal(ctx)); err != nil {
		return fmt.Errorf("starting on a disk that was filled meanwhile: %w", err)
	}
	counts, _ := r.counts(ctx) // the disk is low, and the counts are still given
	r.t.check(
		counts["delivered"] > 0,
		"started with 0 bytes free: the store opened in its ballast's room, leaving %d MiB; 503, and the other site serves",
		r.free()/mib,
	)
	return nil
}

// fillUnderLoad takes the last byte while events are coming in and going out.
func (r *diskRun) fillUnderLoad(ctx context.Context) error {
	fillSoon := func() error { return cmp.Or(r.provider.AwaitMore(ctx, 500), r.fill()) }
	if err := r.floodUntilRefused(ctx, fillSoon); err != nil {
		// This is the only crash that passes: the other program took the last bytes in the middle of a compaction.
		// The rest shows that no event is lost even then.
		r.Kill()
		if !strings.Contains(r.Log.String(), "SIGBUS") {
			return fmt.Errorf("when filled under load: %w", err)
		}
		r.t.target(false, "filled under load: Caddy crashed with SIGBUS while Badger was writing")
	} else if err := r.watchFull(ctx, "filled under load"); err != nil {
		return fmt.Errorf("after it was filled under load: %w", err)
	}
	for _, signal := range endSignals {
		if err := cmp.Or(
			r.end(ctx, signal),
			r.fill(),
			r.launch(ctx),
			r.watchFull(ctx, "restarted after "+signal),
		); err != nil {
			return fmt.Errorf("restarting with no space after %s: %w", signal, err)
		}
	}
	return nil
}

// watchFull keeps the disk at zero bytes, taking the ballast too once it is given up.
func (r *diskRun) watchFull(ctx context.Context, when string) error {
	linesBefore := r.logged("\n")
	took, cpu, err := r.timed(ctx, strings.ReplaceAll(when, " ", "-"), func() (err error) {
		for started := time.Now(); err == nil && time.Since(started) < watchFor; {
			err = cmp.Or(r.fill(), r.expectRefusal(ctx), load.Sleep(ctx, watchFor/10))
		}
		return err
	})
	if err != nil {
		return err
	}
	share, lines, free := cpu.Seconds()/took.Seconds(), r.logged("\n")-linesBefore, r.free()
	r.t.check(
		free == 0 && lines <= mostLines,
		"%s, %d bytes free: 503, the other site serves, %d log lines in %s",
		when,
		free,
		lines,
		watchFor,
	)
	// Erasing the records that a large backlog has replaced can take as much.
	r.t.target(share <= busyShare, "%s: %.0f%% of a core", when, 100*share)
	return nil
}

func (r *diskRun) expectRecovery(ctx context.Context, after string) error {
	started := time.Now()
	if err := waitUntil(
		ctx,
		load.WaitTimeout,
		func() error { return r.provider.SendOne(ctx, r.sender).Acknowledged() },
	); err != nil {
		return fmt.Errorf("intake did not resume after %s: %w", after, err)
	}
	took := since(started)
	if err := r.provider.Finish(ctx, r.sender, r.app); err != nil {
		return err
	}
	r.t.note(
		"intake resumed %s after %s; all %d acknowledged events are delivered",
		took,
		after,
		r.provider.Tally().Acknowledged,
	)
	return nil
}

// free returns -1 if the disk cannot be measured.
func (r *diskRun) free() int64 {
	usage, err := disk.Usage(r.store.place)
	if err != nil {
		return -1
	}
	return int64(usage.Free)
}

func (r *diskRun) filler() string { return filepath.Join(r.store.place, "filler") }

// fill plays another program, which appends to its file until no byte is left.
func (r *diskRun) fill() error {
	file, err := os.OpenFile(r.filler(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	chunk := make([]byte, mib)
	for written := 0; err == nil && written <= r.t.diskMiB+growthMiB; written++ {
		_, err = file.Write(chunk)
	}
	if errors.Is(err, syscall.ENOSPC) {
		err = nil
	}
	return errors.Join(err, file.Close())
}
