// Package endpoint describes one webhook URL and its targets, as one config has them.
// Nothing in it changes once the config has loaded.
package endpoint

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/glob"
	"github.com/caddy-postern/postern/internal/sink"
	"github.com/caddy-postern/postern/verifier"
)

// The defaults for what a config leaves out.
const (
	DefaultMaxBody     = 10 << 20
	DefaultWait        = 3 * time.Second
	DefaultConcurrency = 4
	DefaultRetryFor    = 72 * time.Hour
)

// An Endpoint says which requests a URL takes, and what becomes of them.
type Endpoint struct {
	Name string
	// RenamedFrom, if set, is the name under which it had events before.
	RenamedFrom string
	Verifier    *verifier.Verifier
	// StoreID returns the random ID of the store, which all of its nodes share.
	StoreID func() string
	// Describe is for operators, and works once the config has started.
	Describe func() Description
	// Path is empty unless the endpoint guards one plain path. Guards then says whether another is a spelling of it.
	Path   string
	Guards func(path string) bool

	// Observe passes every request on as it came, and only records what would have been done.
	Observe bool
	// ExpectEvery is the longest that no event may come. Zero is no limit.
	ExpectEvery time.Duration
	// Diagnose says why a request does not verify. It is slow, and for operators only.
	Diagnose func(request *verifier.Request, at time.Time) verifier.Diagnosis
	// PublicURL turns the URL that Caddy saw into the one that the provider called.
	PublicURL func(seen string) string

	// AllowIP is nil to allow every address.
	AllowIP func(netip.Addr) bool
	MaxBody int64
	// ChallengeBasic answers a request that has no Authorization header with a Basic challenge.
	ChallengeBasic bool

	// Filter and Livemode apply before every target's own filter. Livemode is nil for either mode.
	Filter        Filter
	Livemode      *bool
	OncePerObject glob.Set
	// Backfills is whether an event may also come from the provider's API, and is then
	// paired with its webhook by ID alone. A batch never is, or its other members would be lost.
	Backfills bool
	Retention event.Retention

	// Targets are those that have a queue.
	Targets []*Target
	// Default takes inline events. Unless it is among Targets, it stands for the next handler.
	Default *Target
	// Inline lists the types for which the sender gets the app's own answer.
	// InlinePerishable adds the requests whose signed time would go stale in a queue.
	Inline           glob.Set
	InlinePerishable bool
	// Wait is how long the answer to one of WaitFor waits for the first attempt.
	Wait    time.Duration
	WaitFor glob.Set
}

// A Description says how an endpoint is set up. It holds no secret.
type Description struct {
	// URL is the webhook's, as far as the config shows.
	URL string `json:"url"`
	// SendCommand posts a sample event to it. It is empty if no sample can be signed.
	SendCommand string `json:"send_command,omitempty"`
	// Settings are the endpoint's, and Targets has each target's by name.
	Settings []Setting            `json:"settings"`
	Targets  map[string][]Setting `json:"targets"`
}

// A Setting is an option with its value, or its default.
type Setting struct {
	Option string `json:"option"`
	Value  string `json:"value"`
}

// HasQueue reports whether any event can wait for delivery.
func (e *Endpoint) HasQueue() bool { return len(e.Targets) > 0 }

// ListsTypes reports whether the endpoint, or else each of its targets, has the option `events`.
func (e *Endpoint) ListsTypes() bool {
	return len(e.Filter.Events) > 0 ||
		(e.HasQueue() && !slices.ContainsFunc(e.Targets, func(t *Target) bool { return len(t.Filter.Events) == 0 }))
}

// Target returns the one of Targets that has this name, or nil. A nil endpoint has none.
func (e *Endpoint) Target(name string) *Target {
	if e != nil {
		for _, target := range e.Targets {
			if target.Name == name {
				return target
			}
		}
	}
	return nil
}

// A Refresh returns the body to send in place of the stored one, or nil for none.
type Refresh func(ctx context.Context, evt *event.Event, body []byte) ([]byte, error)

// A Target is one app that gets an endpoint's events.
type Target struct {
	Name     string
	Endpoint *Endpoint
	// Sink is nil for a Default that stands for the next handler.
	Sink   sink.Sink
	Filter Filter
	// Signer holds the target's own secrets. It is nil if the endpoint's sign its deliveries.
	Signer *verifier.Verifier
	// Refresh is optional.
	Refresh Refresh
	// OrderBy, if set, reads the order key from a body, in place of the endpoint's.
	OrderBy func(body []byte) string

	// Delay comes before the first attempt.
	Delay       time.Duration
	Concurrency int
	// Interval is the least time between the starts of two attempts. Zero is no limit.
	Interval time.Duration
	// Timeout ends an attempt. Zero means that none was set.
	Timeout time.Duration
	// Success lists the statuses that mean the app took the event.
	Success sink.SuccessStatuses
	// RetryFor is the time that an event's failed attempts, and the waits between them, may take in all.
	RetryFor time.Duration
}

// Queue names the target's queue in a store.
func (t *Target) Queue() event.QueueID {
	return event.QueueID{Endpoint: t.Endpoint.Name, Target: t.Name}
}

// Succeeded reports whether a status means that the app took the event.
func (t *Target) Succeeded(status int) bool { return t.Success.Contains(status) }
