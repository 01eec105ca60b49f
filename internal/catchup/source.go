// Package catchup uses a provider's API for the two things that no inbox can fix
// alone: events that never came, and snapshots that are out of date.
package catchup

import (
	"context"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/verifier"
)

// A Source is one provider's list of past events.
type Source interface {
	// Reach is how far back the provider lists events.
	Reach() time.Duration
	// Page returns some of a period's entries, newest first. Cursor is "" at first,
	// and then next, which is "" at the end. Only the Source can read a cursor.
	Page(ctx context.Context, period Period, cursor string) (entries []Entry, next string, err error)
}

// A Redeliverer is a Source that lists its tries to send events, and not their bodies.
// Its pages go on past Period.Until, since a later try may have succeeded.
type Redeliverer interface {
	// Redeliver asks the provider to repeat a try. The webhook then arrives like any other.
	Redeliver(ctx context.Context, tryID string) error
	// HourlyLimit is the maximum number of redelivery requests in an hour. Beyond it, Redeliver returns ErrWriteLimit.
	HourlyLimit() int
}

// A Refresher is a Source that can also give an event its object's present state.
type Refresher interface {
	// Refresh gives nil for an event that is to go out as it is.
	Refresh(ctx context.Context, evt *event.Event, body []byte) ([]byte, error)
}

// A ScopedSource is a Source whose list is not tied to the endpoint's secret. Its API has ReadScope.
type ScopedSource interface {
	// KeyScope returns the scope of the events that the API key lists, or zero if the key's prefix does not say.
	KeyScope() store.EventScope
}

// A Period is a stretch of time. Until is zero for the present.
type Period struct{ Since, Until event.Time }

// An Entry is one item in a provider's list.
type Entry struct {
	// At is when the event was created, or when the try was made.
	At event.Time
	// Header and Body are what the webhook had, or would have had. Callers must not change them.
	Header http.Header
	Body   []byte
	// Signed is set where the list mixes the webhooks of all of an account's URLs.
	// Header then has the provider's signature, which shows whose each one is.
	Signed bool
	// Failed is set if the provider is known to have got no 2xx for it.
	Failed bool
	// Try takes the place of Header and Body in a Redeliverer's list.
	Try Try
}

// A Try is one request that a provider made to its webhook URL.
type Try struct {
	ID, EventID, EventType string
	// Repeated is false only in an event's first try.
	Repeated bool
	// Status is that of the answer, or zero if there was none.
	Status int
}

// An API is how to make one provider's Source.
type API struct {
	// URL is the default for api_url. If there is none, CheckURL says what api_url must name.
	URL      string
	CheckURL func(base string) error
	// Open checks the key's form, and makes no request. Its errors never quote the key.
	Open func(Options) (Source, error)
	// ReadScope is set if the Source is a ScopedSource. It returns zero for an event that has no scope.
	ReadScope func(*verifier.Envelope) store.EventScope
	// ListsEverything is set if the list also has the types that the webhook is not subscribed to.
	ListsEverything bool
	// Redelivers is set if the Source is a Redeliverer, and Refreshes if it is a Refresher.
	Redelivers, Refreshes bool
}

// Options are what a Source is opened with.
type Options struct {
	// URL and Key are api_url and api_key.
	URL, Key string
	// Secrets are the endpoint's signing keys that the API key belongs with.
	Secrets []*verifier.Key
	// Store holds the state of rate limits that outlast a process.
	Store store.Store
	Log   *zap.Logger

	// transport is nil except in tests.
	transport http.RoundTripper
}

// APIs has one for each provider that Postern can catch up with, by name.
var APIs = map[string]*API{"github": githubAPI, "gocardless": goCardlessAPI, "paddle": paddleAPI, "stripe": stripeAPI}
