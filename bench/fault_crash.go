package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/caddy-postern/postern/internal/testing/load"
)

const (
	// earlyEvery is how often a crash comes during start-up, when the store is recovering.
	earlyEvery = 5
	// progressEvery is how many trials of a long run go between its lines of progress.
	progressEvery = 200
	// startHeader tells the app which start of the server a delivery came from.
	startHeader = "Bench-Start"
)

var crashSite = directive(
	endpointName,
	"concurrency {$CONCURRENCY}",
	"deliver {",
	"reverse_proxy {$APP} {",
	"header_up "+startHeader+" {$START}",
	"}",
	"}",
)

// repeats blames each repeat on the start that last delivered the event, since the
// repeat itself may come several restarts later.
type repeats struct {
	mu        sync.Mutex
	lastStart map[int]string // by serial number
	byStart   map[string]int
	worst     int
}

func newRepeats() *repeats { return &repeats{lastStart: map[int]string{}, byStart: map[string]int{}} }

func (r *repeats) observe(serial int, req *http.Request) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if start, seen := r.lastStart[serial]; seen {
		r.byStart[start]++
		r.worst = max(r.worst, r.byStart[start])
	}
	r.lastStart[serial] = req.Header.Get(startHeader)
	return http.StatusOK
}

// A crashRun ends one server again and again, while a provider keeps sending.
type crashRun struct {
	*server
	provider *load.Provider
	// crash ends the process, if that still lives, and leaves the store ready for the next start.
	crash func() error
	// mayRebuild allows a start to refuse events until it has rebuilt the index.
	mayRebuild bool

	rebuilds        int
	latest, slowest time.Duration // from a start to its first acknowledgement
}

func kill(ctx context.Context, t *trial) error {
	s, err := t.newServer(ctx, crashSite)
	if err != nil {
		return err
	}
	r := &crashRun{server: s, crash: func() error { return s.end(ctx, "SIGKILL") }}
	return r.run(ctx)
}

func powerCut(ctx context.Context, t *trial) error {
	s, err := t.newServer(ctx, crashSite)
	if err != nil {
		return err
	}
	disk, err := s.mountImage()
	if err != nil {
		return err
	}
	// A file that is never synced shows that the cuts do drop what was not.
	unsynced, dropped := filepath.Join(disk.dir, "unsynced"), 0
	r := &crashRun{server: s, mayRebuild: true, crash: func() error {
		// The power goes before the process has ended, so it can go in the middle of a sync.
		if err := cmp.Or(
			os.WriteFile(unsynced, []byte("text"), 0o600),
			disk.cutPower(s.SendKill),
			s.end(ctx, "SIGKILL"),
			disk.remount(ctx),
		); err != nil {
			return err
		}
		if content, _ := os.ReadFile(unsynced); len(content) == 0 {
			dropped++
		}
		return os.RemoveAll(unsynced)
	}}
	if err := r.run(ctx); err != nil {
		return err
	}
	t.check(dropped > 0, "cuts that dropped a file that was not synced: %d of %d", dropped, t.trials)
	return nil
}

func (r *crashRun) run(ctx context.Context) error {
	t, seen := r.t, newRepeats()
	r.provider, r.app.Exact, r.app.Work = load.NewProvider(), true, seen.observe
	err := r.app.Listen(ctx)
	for n := 1; n <= t.trials && err == nil; n++ {
		if n%earlyEvery == 0 {
			err = r.crashEarly(ctx)
		} else if err = r.startServing(ctx); err == nil {
			err = r.crashUnderLoad(ctx)
		}
		if err != nil {
			err = fmt.Errorf("at crash %d: %w", n, err)
		} else if n%progressEvery == 0 {
			t.note("%d crashes, %d events acknowledged", n, r.provider.Tally().Acknowledged)
		}
	}
	if err != nil {
		return err
	}
	if err := r.startServing(ctx); err != nil {
		return fmt.Errorf("after the last crash: %w", err)
	}
	t.note(
		"%d crashes, %d of them during start-up; no start failed, %d rebuilt the index, and the slowest took %s",
		t.trials,
		t.trials/earlyEvery,
		r.rebuilds,
		r.slowest,
	)
	if err := cmp.Or(r.checkNothingLost(ctx, r.provider), r.Stop(ctx)); err != nil {
		return err
	}
	findings := r.store.findings()
	t.target(findings == "", "damage reported, though nothing but crashes happened: %s", cmp.Or(findings, "none"))
	seen.mu.Lock()
	defer seen.mu.Unlock()
	t.check(
		seen.worst <= t.crashBound(),
		"most repeats from one crash: %d (at most %d); %d in all",
		seen.worst,
		t.crashBound(),
		r.app.Totals().Repeats,
	)
	return nil
}

// crashBound is the most events that one crash may repeat.
func (o *options) crashBound() int { return 2 * o.concurrency }

// checkNothingLost also counts in the store, since the app may have had an event before the store lost it.
func (s *server) checkNothingLost(ctx context.Context, provider *load.Provider) error {
	if err := provider.Finish(ctx, s.sender, s.app); err != nil {
		return err
	}
	counts, err := s.awaitEmptyQueue(ctx)
	acknowledged, atApp := provider.Tally().Acknowledged, s.app.Totals()
	s.t.check(
		counts["delivered"] == acknowledged && counts["dead"]+atApp.Strays == 0,
		"acknowledged: %d; at the app: %d, and %d altered; in the store: %d delivered and %d dead",
		acknowledged,
		atApp.Distinct,
		atApp.Strays,
		counts["delivered"],
		counts["dead"],
	)
	return err
}

// startServing requires that the first event after a start is acknowledged.
func (r *crashRun) startServing(ctx context.Context) error {
	started, start := time.Now(), r.launch
	if r.mayRebuild {
		start = r.start
	}
	if err := start(ctx); err != nil {
		return err
	}
	if err := r.provider.SendOne(ctx, r.sender).Acknowledged(); err != nil {
		return fmt.Errorf("the first event after a start: %w", err)
	}
	r.latest = since(started)
	r.slowest, r.rebuilds = max(r.slowest, r.latest), r.rebuilds+r.logged("index is rebuilt")
	if r.logged("store is unavailable") > 0 {
		return errors.New("the store did not open at the first try")
	}
	return nil
}

func (r *crashRun) crashEarly(ctx context.Context) error {
	errKilled := errors.New("killed during start-up")
	ctx, cancel := context.WithTimeoutCause(ctx, rand.N(r.latest), errKilled)
	defer cancel()
	// A start whose context ends sends SIGKILL.
	if err := r.launch(ctx); err != nil && !errors.Is(err, errKilled) {
		return err
	}
	<-ctx.Done()
	return r.crash()
}

func (r *crashRun) crashUnderLoad(ctx context.Context) error {
	before := r.provider.Tally()
	stop := r.provider.Flood(ctx, r.sender)
	defer stop()
	if err := load.Sleep(ctx, rand.N(r.t.duration)); err != nil {
		return err
	}
	if now := r.provider.Tally(); now.Unanswered > before.Unanswered || !maps.Equal(now.Refusals, before.Refusals) {
		return fmt.Errorf("the load failed before the crash: %+v", now)
	}
	return r.crash()
}
