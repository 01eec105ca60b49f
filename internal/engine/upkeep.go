package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/backoff"
	"github.com/caddy-postern/postern/internal/catchup"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// registrationTimeout is how long periodic jobs wait for every endpoint to be registered.
const registrationTimeout = time.Minute

// Expiry runs four times in the shortest retention, within these bounds.
const (
	shortestSweepInterval = time.Second
	longestSweepInterval  = time.Minute
)

// registerRetryDelay is the wait before a store that was unavailable is asked again.
const registerRetryDelay = 100 * time.Millisecond

// run starts a config's deliveries, and does the store's chores for as long as it is in charge.
func (e *Engine) run(ctx context.Context, config *Config) {
	start := &registration{
		Engine: e, config: config, since: event.Now(), semaphore: make(chan struct{}, maxConcurrentRegistrations),
	}
	if !retryUntilDone(ctx, e.Log, func() error { return start.readStore(ctx) }) {
		return
	}
	start.warnOfOrphans()
	var jobs sync.WaitGroup
	defer jobs.Wait()
	var endpoints sync.WaitGroup
	for _, at := range config.Endpoints {
		endpoints.Go(func() { start.startEndpoint(ctx, at) })
	}
	// Expiry and backfills read the settings that registration writes, but one failing endpoint must not stop them.
	registered, cancel := context.WithTimeout(ctx, registrationTimeout)
	jobs.Go(func() {
		endpoints.Wait()
		cancel()
	})
	<-registered.Done()
	jobs.Go(func() { e.saveTraffic(ctx) })
	for _, backfiller := range config.Backfillers {
		if backfiller.Every > 0 {
			jobs.Go(func() { backfiller.RunPeriodically(ctx) })
		}
	}
	interval := longestSweepInterval
	for _, at := range config.Endpoints {
		interval = max(min(interval, at.Retention.Keep/4), shortestSweepInterval)
	}
	for held := map[string]int{}; ; {
		// An unavailable store has said so itself.
		if err := e.sweep(ctx, config, held); err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrUnavailable) {
			e.Log.Error("expiring old events", zap.Error(err))
		}
		if !backoff.Sleep(ctx, interval) {
			return
		}
	}
}

// sweep expires old events. First it notes what a later backfill would need of them, since
// an API key is often added only once events have been missed. It also looks again at held
// events whenever their number is not the one in held: an older config may have held them since.
func (e *Engine) sweep(ctx context.Context, config *Config, held map[string]int) error {
	summaries, err := e.Store.Summarize(ctx)
	for name, at := range config.Endpoints {
		summary := summaries[name]
		_, mergeErr := e.mergeEvents(ctx, config, at, "")
		err = cmp.Or(err, mergeErr)
		if count := summary.Counts[event.Held]; count != held[name] {
			held[name], err = count, cmp.Or(err, e.releaseHeld(ctx, at))
		}
		if catchup.APIs[at.Verifier.Provider().Name] != nil && summary.Events > 0 && len(config.Keys) == 0 {
			filter := store.Filter{Endpoint: name}
			if backfiller := config.Backfillers[name]; backfiller != nil {
				filter.Secret = backfiller.Label
			}
			err = cmp.Or(err, catchup.NoteAddress(ctx, e.Store, filter, summary.Settings.Address))
		}
	}
	return cmp.Or(e.Store.Expire(ctx, event.Now()), err)
}

// The figures for charts are saved this often, and less often the more endpoints are busy.
const (
	trafficInterval    = 10 * time.Second
	trafficPerEndpoint = 100 * time.Millisecond
)

func (e *Engine) saveTraffic(ctx context.Context) {
	for saved := 0; backoff.Sleep(ctx, trafficInterval+time.Duration(saved)*trafficPerEndpoint); {
		saved = e.Monitor.Traffic.Save(ctx, e.Store, false)
	}
}
