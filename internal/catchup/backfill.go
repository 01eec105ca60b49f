package catchup

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/glob"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/verifier"
)

// clockSlack allows for the provider's clock being ahead of the one that stamps arrivals.
const clockSlack = time.Hour

// ErrRunning means that this node or another is backfilling the endpoint.
var ErrRunning = errors.New("a backfill of this endpoint is already running")

var errStuck = errors.New("the provider's list of events does not advance")

// A Backfiller recovers one endpoint's missing events.
type Backfiller struct {
	Source   Source
	Endpoint *endpoint.Endpoint
	Store    store.Store
	Monitor  *monitor.Endpoint
	Log      *zap.Logger
	// Label is that of the secrets which the API key belongs with, or empty for all of the endpoint's.
	Label string
	// DeclaredScope is the option backfill_scope, or zero.
	DeclaredScope store.EventScope
	// PublicURL, if set, stands in until the endpoint has received an event.
	PublicURL *url.URL
	// SpoolDir holds fetched events until the oldest has been reached.
	SpoolDir string
	// Every is how often RunPeriodically does it.
	Every time.Duration

	failure atomic.Pointer[Failure]
	works   atomic.Bool
	asked   askedFor
}

// Keys returns those that the API key belongs with, and that sign its events.
func (b *Backfiller) Keys() []*verifier.Key {
	return slices.DeleteFunc(
		slices.Clone(b.Endpoint.Verifier.Keys()),
		func(key *verifier.Key) bool { return !b.owns(key) },
	)
}

func (b *Backfiller) owns(key *verifier.Key) bool { return b.Label == "" || key.Label == b.Label }

// belongsElsewhere reports whether the event came under another of the config's secrets, and so from another account or mode.
func (b *Backfiller) belongsElsewhere(evt *event.Event) bool {
	keys := endpoint.SigningKeys(b.Endpoint.Verifier.Keys(), evt.Secrets)
	return len(keys) > 0 && !slices.ContainsFunc(keys, b.owns)
}

// Refresh returns a target's Refresh for these types. The Source must be a Refresher.
func (b *Backfiller) Refresh(types glob.Set) endpoint.Refresh {
	return func(ctx context.Context, evt *event.Event, body []byte) ([]byte, error) {
		if !types.Match(evt.Type) || b.belongsElsewhere(evt) {
			return nil, nil
		}
		return b.Source.(Refresher).Refresh(ctx, evt, body)
	}
}

// A Request says what one backfill covers.
type Request struct {
	Period
	// IncludeEarlier takes in events from before Postern first served the endpoint.
	IncludeEarlier bool
	DryRun         bool
	// Progress is told the entries listed, with a total of zero, and then the missing ones dealt with.
	Progress func(done, total int)

	// periodic is set if no operator asked for it.
	periodic bool
}

// An Outcome is what a backfill did, or in a dry run, would do. Listed is the sum of the counts after it.
// A batch counts as one event.
type Outcome struct {
	DryRun bool      `json:"dry_run"`
	Since  time.Time `json:"since"`
	Listed int       `json:"listed"`
	// Unwanted events are filtered, or needed their answer at the time.
	Unwanted int `json:"unwanted"`
	Seen     int `json:"seen"`
	// Earlier ones came before Postern first served the endpoint.
	Earlier int `json:"earlier"`
	// Foreign ones were signed with a secret that is not the endpoint's, or belong to a connected account.
	Foreign int `json:"foreign"`
	// Duplicates have a new ID, but repeat another event. A dry run counts them as admitted.
	Duplicates int `json:"duplicates"`
	Admitted   int `json:"admitted"`
	// Requested are those that the provider was asked to send again.
	Requested int `json:"requested"`
	// Missing ones could not be recovered. A warning says why.
	Missing  int      `json:"missing"`
	Warnings []string `json:"warnings,omitempty"`
}

// Run backfills once. If it fails midway, running it again goes on from there.
func (b *Backfiller) Run(ctx context.Context, request Request) (outcome *Outcome, err error) {
	err = b.exclusively(ctx, func(settings store.Settings) error {
		job := b.newJob(request, settings)
		outcome = &job.outcome
		return job.run(ctx)
	})
	return outcome, err
}

func (b *Backfiller) exclusively(ctx context.Context, do func(store.Settings) error) error {
	unlock, err := b.Store.Lock(ctx, "backfill "+b.Endpoint.Name)
	if errors.Is(err, store.ErrLocked) {
		return ErrRunning
	} else if err != nil {
		return err
	}
	defer unlock()
	summaries, err := b.Store.Summarize(ctx)
	if err != nil {
		return err
	}
	settings := summaries[b.Endpoint.Name].Settings
	// It is unset only in the moment after a first start.
	settings.FirstServed = cmp.Or(settings.FirstServed, event.Now())
	return do(settings)
}

// A job is one backfill under way.
type job struct {
	*Backfiller
	request  Request
	settings store.Settings
	// scope is the one that fetched events must have. It is zero unless the Source is a ScopedSource.
	scope store.EventScope
	// seen holds the IDs of the events that the store has, and of the members of its batches.
	seen map[string]bool

	outcome Outcome
	pages   int
	// unfinished is the time of the oldest entry that a later backfill must look at again, or zero.
	unfinished event.Time
	// trouble says why some events are missing and are likely to stay so.
	trouble []string
}

func (b *Backfiller) newJob(request Request, settings store.Settings) *job {
	j := &job{Backfiller: b, request: request, settings: settings, seen: map[string]bool{}}
	// An ID that has been forgotten would look missing.
	reach := max(
		event.Now().Add(-min(b.Source.Reach(), settings.Retention.WithDefaults().Remember)),
		settings.ForgottenUntil.Add(time.Second),
	)
	if request.Since < reach {
		j.request.Since = reach
		j.outcome.Warnings = append(j.outcome.Warnings, "it reaches back only to "+reach.Std().Format(time.RFC3339)+
			", since the provider lists no older events or Postern has forgotten which of them it has seen")
	}
	j.outcome.DryRun, j.outcome.Since = request.DryRun, j.request.Since.Std()
	return j
}

func (j *job) run(ctx context.Context) error {
	if err := j.resolveScope(ctx); err != nil {
		return err
	}
	// An API may render an event in another version than it was received in. So it is looked for by its ID alone.
	err := store.Each(
		ctx,
		j.Store,
		store.Filter{Endpoint: j.Endpoint.Name, Since: j.request.Since.Add(-clockSlack)},
		func(evt *event.Event) error {
			if !j.belongsElsewhere(evt) {
				j.see(append([]string{evt.ID}, evt.MemberIDs...))
			}
			return nil
		},
	)
	if err != nil {
		return err
	}
	if source, ok := j.Source.(Redeliverer); ok {
		err = j.redeliver(ctx, source)
	} else {
		err = j.fetch(ctx)
	}
	j.outcome.Warnings = append(j.outcome.Warnings, j.trouble...)
	return err
}

func (j *job) see(ids []string) {
	for _, id := range ids {
		j.seen[id] = true
	}
}

func (j *job) hasSeen(ids []string) bool {
	return !slices.ContainsFunc(ids, func(id string) bool { return !j.seen[id] })
}

// isEarlier reports whether an event is left out for being older than the endpoint. Some providers give whole seconds.
func (j *job) isEarlier(at event.Time) bool {
	return !j.request.IncludeEarlier && at.Std().Unix() < j.settings.FirstServed.Std().Unix()
}

// comeBackTo keeps the periodic backfill from moving past an entry.
func (j *job) comeBackTo(at event.Time) {
	at = max(at, j.request.Since)
	j.unfinished = min(cmp.Or(j.unfinished, at), at)
}

// eachEntry visits the provider's list, newest first.
func (j *job) eachEntry(ctx context.Context, visit func(*Entry) error) error {
	used := map[string]bool{}
	for cursor, listed := "", 0; !used[cursor]; {
		used[cursor] = true
		page, next, err := j.Source.Page(ctx, j.request.Period, cursor)
		if err != nil {
			return err
		}
		for i := range page {
			if err := visit(&page[i]); err != nil {
				return err
			}
		}
		j.pages++
		if next == "" {
			return nil
		}
		cursor, listed = next, listed+len(page)
		j.request.Progress(listed, 0)
	}
	return errStuck
}
