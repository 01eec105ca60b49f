package catchup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/backoff"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

const (
	// maxGrace is the longest that a new event is left to its webhook, which has
	// the endpoint's API version where the list may not.
	maxGrace = 10 * time.Minute
	// overlap is how much of the last period is read again, for events that were listed late.
	overlap = 10 * time.Minute
	// restPerPage keeps a long list that must be read again to 1,800 requests an hour, well within every rate limit.
	restPerPage = 2 * time.Second
)

// A Failure says why the periodic backfill is not recovering events.
type Failure struct {
	// Err is the latest cause. It holds no secret and no payload.
	Err error
	// Since is the time of the first failure after the last success.
	Since time.Time
}

// Failure returns nil unless this node's latest periodic backfill failed, or left
// events missing that it had tried to recover. It is safe on any goroutine.
func (b *Backfiller) Failure() *Failure { return b.failure.Load() }

// Works reports whether the periodic backfill is known to be in order, which it is not before its first run.
func (b *Backfiller) Works() bool { return b.Every == 0 || b.works.Load() }

// RunPeriodically backfills now and then every b.Every, until ctx ends. Nodes that share a store take turns.
func (b *Backfiller) RunPeriodically(ctx context.Context) {
	for {
		// Even a failure is not followed by another run before rest has passed.
		wait, rest := b.Every, time.Duration(0)
		err := b.exclusively(ctx, func(settings store.Settings) (err error) {
			if early := b.timeUntilDue(settings); early > 0 {
				wait = min(early, b.Every)
			} else {
				rest, err = b.catchUp(ctx, settings)
			}
			return err
		})
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			wait = min(wait, maxGrace)
		}
		if !errors.Is(err, ErrRunning) {
			b.noteResult(err)
		}
		if !backoff.Sleep(ctx, max(wait, rest)) {
			return
		}
	}
}

// horizon is the time up to which events are no longer left to their webhooks.
func (b *Backfiller) horizon() event.Time { return event.Now().Add(-min(b.Every, maxGrace)) }

// timeUntilDue is positive if the last run, on any node, was less than a period ago. Only a run can end a failure.
func (b *Backfiller) timeUntilDue(settings store.Settings) time.Duration {
	if b.Failure() != nil {
		return 0
	}
	return b.Every - b.horizon().Sub(settings.BackfilledUntil)
}

// catchUp goes on from where the last run stopped. That place never moves past a missing event, so
// that a restart forgets neither the event nor the failure. Rest is the least wait before the next run.
func (b *Backfiller) catchUp(ctx context.Context, settings store.Settings) (rest time.Duration, err error) {
	period := Period{max(settings.BackfilledUntil.Add(-overlap), settings.FirstServed), b.horizon()}
	if period.Until < settings.FirstServed {
		return 0, nil
	}
	job := b.newJob(Request{Period: period, Progress: func(int, int) {}, periodic: true}, settings)
	if err = job.run(ctx); err != nil || job.unfinished != 0 {
		rest = time.Duration(job.pages-1) * restPerPage
	}
	// After ErrWriteLimit, job.unfinished is valid. Storing it lets a later run report events that expired meanwhile.
	runErr := err
	if runErr != nil && !errors.Is(runErr, ErrWriteLimit) {
		return rest, runErr
	}
	if stopped := settings.BackfilledUntil; stopped != 0 && max(stopped, period.Since) < job.request.Since {
		b.Log.Error(
			"events that were missed in this period are too old to backfill",
			zap.Time("from", stopped.Std()),
			zap.Time("to", job.outcome.Since),
		)
	}
	err = b.Store.Configure(ctx, b.Endpoint.Name, func(stored *store.Settings) {
		stored.BackfilledUntil = min(period.Until, max(settings.BackfilledUntil, cmp.Or(job.unfinished, period.Until)))
	})
	if err != nil || job.trouble == nil {
		return rest, cmp.Or(err, runErr)
	}
	trouble := strings.Join(job.trouble, "; also, ")
	if runErr != nil {
		return rest, fmt.Errorf("%w; also, %s", runErr, trouble)
	}
	return rest, errors.New(trouble)
}

// noteResult keeps what Failure returns, and logs each change in it.
func (b *Backfiller) noteResult(err error) {
	previous := b.Failure()
	b.works.Store(err == nil)
	if err == nil {
		b.failure.Store(nil)
		if previous != nil {
			b.Log.Info("backfill works again")
		}
		return
	}
	failure := &Failure{Err: err, Since: time.Now()}
	if previous != nil {
		failure.Since = previous.Since
	}
	b.failure.Store(failure)
	// A refused key and an unavailable store have each had their one error.
	if !isKeyRefused(err) && !errors.Is(err, store.ErrUnavailable) &&
		(previous == nil || previous.Err.Error() != err.Error()) {
		b.Log.Error("backfill failed", zap.Error(err))
	}
}
