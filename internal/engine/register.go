package engine

import (
	"cmp"
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/backoff"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// maxConcurrentRegistrations is how many endpoints register at once. Their writes share a sync.
const maxConcurrentRegistrations = 256

// retryUntilDone runs step until it succeeds, and reports false if ctx ends first. It logs each new error,
// except that of an unavailable store, which reports its own.
func retryUntilDone(ctx context.Context, log *zap.Logger, step func() error) bool {
	var logged string
	for {
		err := step()
		if err == nil || ctx.Err() != nil {
			return ctx.Err() == nil
		}
		if err.Error() != logged && !errors.Is(err, store.ErrUnavailable) {
			logged = err.Error()
			log.Error("deliveries cannot start; retrying", zap.Error(err))
		}
		if !backoff.Sleep(ctx, registerRetryDelay) {
			return false
		}
	}
}

// A registration tells the store of a config's endpoints, and starts their deliveries.
type registration struct {
	*Engine
	config *Config
	// since is when the config became active, and summaries what the store had then.
	since     event.Time
	summaries store.Summaries
	semaphore chan struct{}
}

// readStore makes the steps that all endpoints need.
func (r *registration) readStore(ctx context.Context) (err error) {
	r.summaries, err = r.config.Store.Summarize(ctx)
	if err != nil || len(r.config.Endpoints) == 0 {
		return err
	}
	return r.loadStoreID(ctx)
}

// startEndpoint registers one endpoint and starts its deliveries. An error here delays no other endpoint.
func (r *registration) startEndpoint(ctx context.Context, at *endpoint.Endpoint) {
	log := r.Log.With(zap.String("endpoint", at.Name))
	if retryUntilDone(ctx, log, func() error { return r.registerEndpoint(ctx, at) }) {
		r.dispatch(ctx, at)
	}
}

// registerEndpoint gives waiting events their positions before any delivery starts, or newer ones would overtake them.
func (r *registration) registerEndpoint(ctx context.Context, at *endpoint.Endpoint) error {
	r.semaphore <- struct{}{}
	defer func() { <-r.semaphore }()
	err := r.config.Store.Register(ctx, at.Name, func(settings *store.Settings) {
		settings.Retention = at.Retention
		settings.FirstServed = cmp.Or(settings.FirstServed, r.since)
		settings.Provider = at.Verifier.Provider().Name
		noteSecrets(settings, at.Verifier.Keys(), r.since)
	})
	if err != nil {
		return err
	}
	r.settings.invalidate()
	mergedCount, err := r.mergeEvents(ctx, r.config, at, event.Pending)
	if err != nil || (mergedCount == 0 && r.summaries[at.Name].Counts[event.Held] == 0) {
		return err
	}
	return r.releaseHeld(ctx, at)
}

// mergeEvents takes over the events that an endpoint's former name has under an ID of its own. That is so if both
// names were in use before the rename, or if an earlier release began it.
func (e *Engine) mergeEvents(
	ctx context.Context,
	config *Config,
	at *endpoint.Endpoint,
	state event.State,
) (int, error) {
	count, err := config.Store.MergeEvents(ctx, at.Name, state)
	if count > 0 {
		e.Log.Info("took over the events of a former name",
			zap.String("endpoint", at.Name), zap.String("renamed_from", at.RenamedFrom), zap.Int("count", count))
	}
	return count, err
}

// warnOfOrphans logs the queues that have pending events and no target in the config.
func (r *registration) warnOfOrphans() {
	for _, at := range r.config.Endpoints {
		delete(r.summaries, at.RenamedFrom)
	}
	for name, summary := range r.summaries {
		for target, tally := range summary.Targets {
			pending := tally.Counts[event.Pending]
			if pending == 0 || r.config.Endpoints[name].Target(target) != nil {
				continue
			}
			r.Log.Warn("events wait for an endpoint that is not in the config",
				zap.String("endpoint", name), zap.String("target", target), zap.Int("pending", pending),
				zap.String("fix", "bring back an endpoint and a target with these names; "+
					"if the endpoint has a new name, add `renamed_from "+name+"` to it"))
		}
	}
}
