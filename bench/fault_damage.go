package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/caddy-postern/postern/internal/testing/load"
)

// mostSaved bounds the damaged stores that one run leaves behind for inspection.
const mostSaved = 5

// A damageRun makes one store as each signal leaves it, and starts the server on a
// damaged copy in each trial, which takes a fraction of the time that filling one does.
//
// Events numbered below settled were delivered. The app also took those up to taken,
// but the server never learned that. The rest are pending, and the endpoint is paused.
type damageRun struct {
	*server
	damage    damager
	originals [2]original // in the order of endSignals

	reported, affected int // trials
}

type original struct {
	dir            string
	settled, taken int
}

// damageTrials returns a run of seeded trials of one kind of damage.
func damageTrials(damage damager) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		s, err := t.newServer(ctx, queueSite())
		r := &damageRun{server: s, damage: damage}
		for i := 0; i < len(endSignals) && err == nil; i++ {
			r.originals[i], err = r.makeOriginal(ctx, endSignals[i])
		}
		if err != nil {
			return fmt.Errorf("filling the store: %w", err)
		}
		var failed int
		for n := 1; n <= t.trials && ctx.Err() == nil; n++ {
			seed := t.seed + n - 1
			if err := t.scope(func() error { return r.try(ctx, seed) }); err != nil && ctx.Err() == nil {
				t.target(false, "seed %d: %v", seed, err)
				failed++
				if failed <= mostSaved {
					r.save(seed)
				}
			}
			if n%progressEvery == 0 {
				t.note("%d trials, %d failed", n, failed)
			}
		}
		t.note("the store reported damage in %d trials, and events were affected in %d", r.reported, r.affected)
		t.check(failed == 0, "trials that failed: %d of %d", failed, t.trials)
		return context.Cause(ctx)
	}
}

// renewApp replaces the app with one that has taken nothing.
func (r *damageRun) renewApp(ctx context.Context, work func(int, *http.Request) int) error {
	closeErr := r.app.Close()
	r.app = load.NewApp(r.app.Addr, r.events)
	r.app.Exact, r.app.Work = true, work
	r.t.cleanup(r.app.Close)
	return cmp.Or(closeErr, r.app.Listen(ctx))
}

// makeOriginal gives the server three lives, so that the store has several segments and tables.
func (r *damageRun) makeOriginal(ctx context.Context, signal string) (o original, err error) {
	t := r.t
	o.settled, o.taken = t.events/2, t.events/2
	if signal == "SIGKILL" {
		o.taken += min(t.concurrency, t.events/10)
	}
	underWay := make(chan struct{}, t.events)
	hangUnlessSettled := func(serial int, req *http.Request) int {
		if serial >= o.settled {
			underWay <- struct{}{}
			<-req.Context().Done()
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	}
	var sent int
	sendUpTo := func(end int) error {
		_, err := r.sender.Send(ctx, load.Batch{First: sent, Count: end - sent})
		sent = end
		return err
	}
	if r.store, err = t.newStore(ctx); err != nil {
		return o, err
	}
	o.dir = r.store.place
	if err := r.renewApp(ctx, hangUnlessSettled); err != nil {
		return o, err
	}
	for _, end := range []int{o.settled / 2, o.settled} {
		if err := r.start(ctx); err != nil {
			return o, err
		}
		if err := cmp.Or(sendUpTo(end), r.app.Await(ctx, end), r.Stop(ctx)); err != nil {
			return o, err
		}
	}
	if err := cmp.Or(r.start(ctx), sendUpTo(o.taken)); err != nil {
		return o, err
	}
	for range o.taken - o.settled {
		select {
		case <-underWay:
		case <-ctx.Done():
		}
	}
	// The store makes a new ballast at once, where copying it would take most of a trial.
	return o, cmp.Or(r.pause(ctx), sendUpTo(t.events), r.end(ctx, signal), os.Remove(filepath.Join(o.dir, "ballast")))
}

// damagedCopy puts in dir the store of one trial. Even seeds follow a kill, and odd ones a clean stop.
func (r *damageRun) damagedCopy(dir string, seed int) (original, harm, error) {
	o := r.originals[seed%2]
	if err := os.CopyFS(dir, os.DirFS(o.dir)); err != nil {
		return o, harm{}, err
	}
	done, err := r.damage(dir, rand.New(rand.NewPCG(uint64(seed), 0)))
	return o, done, err
}

func (r *damageRun) save(seed int) {
	dir, err := os.MkdirTemp(r.t.parentDir, fmt.Sprintf("postern-%s-seed-%d-", r.t.name, seed))
	if err == nil {
		_, _, err = r.damagedCopy(dir, seed)
	}
	if err != nil {
		r.t.note("saving the damaged store: %v", err)
		return
	}
	r.t.note("the damaged store, as it was before the start, is in %s", dir)
}

func (r *damageRun) try(ctx context.Context, seed int) (err error) {
	defer r.Kill()
	if r.store, err = r.t.newStore(ctx); err != nil {
		return err
	}
	o, done, err := r.damagedCopy(r.store.place, seed)
	if err == nil {
		err = r.deliverAndJudge(ctx, o, done)
	}
	if err != nil {
		return fmt.Errorf("after %s, %s: %w", endSignals[seed%2], done.description, err)
	}
	return nil
}

func (r *damageRun) deliverAndJudge(ctx context.Context, o original, done harm) error {
	if err := cmp.Or(r.renewApp(ctx, nil), r.start(ctx)); err != nil {
		return err
	}
	// The store may find the damage only now, and be unavailable while it rebuilds. A new event shows that it works.
	total := r.t.events
	if err := waitUntil(ctx, load.WaitTimeout, func() error { return r.resume(ctx) }); err != nil {
		return err
	}
	if err := r.deliverOne(ctx, total); err != nil {
		return err
	}
	counts, err := r.awaitEmptyQueue(ctx)
	if err != nil {
		return err
	}

	var missing, affected []int
	for serial, receipt := range r.app.Receipts(total) {
		switch lost := serial >= o.taken && receipt.Count == 0; {
		case lost:
			missing, affected = append(missing, serial), append(affected, serial)
		case receipt.Count > 1 || (serial < o.settled && receipt.Count > 0):
			affected = append(affected, serial)
		}
	}
	reported := r.damageReported()
	if reported {
		r.reported++
	}
	if len(affected) > 0 {
		r.affected++
	}
	notHit := func(serial int) bool { return !done.hit[r.events.ID(serial)] }
	switch {
	case r.app.Totals().Strays > 0:
		return errors.New("the app got a body that was altered")
	case len(affected) > done.most || slices.ContainsFunc(affected, notHit):
		return fmt.Errorf(
			"it hit at most %d events, but these were lost or repeated: %v; lost: %v",
			done.most,
			affected,
			missing,
		)
	case len(affected) > 0 && !reported:
		return fmt.Errorf("no damage was reported, but these events were lost or repeated: %v", affected)
	// The index lags the log, so it cannot name the events of a tail that was lost right after a kill.
	case !done.indexLost && r.logged("has lost data that was synced") == 0 && counts["dead"] < len(missing):
		return fmt.Errorf("%d events were not delivered, but only %d are dead", len(missing), counts["dead"])
	case len(done.hit) == 0 && counts["delivered"] != total+1:
		return fmt.Errorf("the store has %d delivered events, not %d", counts["delivered"], total+1)
	case notHit(0):
		return cmp.Or(answered("200 duplicate")(r.sender.Post(ctx, 0)), r.visitOtherSite(ctx))
	}
	return r.visitOtherSite(ctx)
}

// damageReported is whether the store has said so, both in the log since the last start and in its findings.
func (s *server) damageReported() bool {
	return s.logged("store is damaged") > 0 && s.store.findings() != ""
}
