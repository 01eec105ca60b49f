package monitor

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/loglimit"
)

// recentMinutes is how far back an endpoint's refusals are counted.
const recentMinutes = 60

// A minute counts one minute's requests.
type minute struct {
	number   int64
	passed   int
	refusals map[string]int
}

// A Failure is something that went wrong, and when.
type Failure struct {
	Time    time.Time `json:"time"`
	EventID string    `json:"event_id,omitempty"`
	Text    string    `json:"text"`
	// Seq is zero unless the event is stored.
	Seq uint64 `json:"seq,omitempty"`
}

// An Offer is a secret that a request held out in a handshake. Anyone can send one.
type Offer struct {
	Time   time.Time `json:"time"`
	Secret string    `json:"secret"`
}

// A Streak is a run of refusals.
type Streak struct {
	Count       int
	First, Last time.Time
	// Reason is the latest one's.
	Reason string
}

// Recent is an endpoint's state as this process has seen it.
type Recent struct {
	// LastRefusals has the latest refusal for each reason.
	LastRefusals map[string]*Failure
	// LastError is the latest failed attempt at any target.
	LastError *Failure
	// LastUnreadable is the latest event whose ID or type could not be read.
	LastUnreadable *Failure
	// WronglySigned is for those since the last request that passed. Unsigned ones do not count: any scanner sends those.
	WronglySigned Streak
	// LastVerified is zero if no request has passed.
	LastVerified time.Time
	// SecretUse is when each secret last verified a request, by fingerprint.
	SecretUse map[string]time.Time
	Offers    []Offer
}

// An Endpoint takes the reports of one endpoint's requests.
type Endpoint struct {
	monitor   *Monitor
	name      string
	log       *loglimit.Logger
	clockSkew prometheus.Gauge

	mu sync.Mutex
	// requestCounts is by outcome. Each of expectedOutcomes is reported, even if it is not there.
	requestCounts    map[string]uint64
	expectedOutcomes []string
	targets          map[string]*Target
	minutes          [recentMinutes]minute
	recent           Recent
}

func newEndpoint(m *Monitor, name string) *Endpoint {
	return &Endpoint{
		monitor:       m,
		name:          name,
		log:           loglimit.New(m.log.With(zap.String("endpoint", name))),
		clockSkew:     m.clockSkew.WithLabelValues(name),
		requestCounts: map[string]uint64{},
		targets:       map[string]*Target{},
		recent:        Recent{SecretUse: map[string]time.Time{}, LastRefusals: map[string]*Failure{}},
	}
}

// Expect starts the counters for these outcomes of a request at zero. Prometheus
// sees no increase in a counter that first appears at one.
func (e *Endpoint) Expect(outcomes ...string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.expectedOutcomes = outcomes
}

func (e *Endpoint) copyRequestCounts() map[string]uint64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	counts := maps.Clone(e.requestCounts)
	for _, outcome := range e.expectedOutcomes {
		counts[outcome] = e.requestCounts[outcome]
	}
	return counts
}

// minute returns the counts for the minute of now. The caller holds mu.
func (e *Endpoint) minute(now time.Time) *minute {
	number := now.Unix() / 60
	present := &e.minutes[number%recentMinutes]
	if present.number != number {
		*present = minute{number: number}
	}
	return present
}

// publish stamps an activity, lets note record it under mu and say how it counts, and adds it to the feed.
func (e *Endpoint) publish(activity Activity, note func(now time.Time) Figures) {
	activity.Time, activity.Endpoint = time.Now().UTC(), e.name
	e.mu.Lock()
	figures := note(activity.Time)
	e.mu.Unlock()
	e.monitor.Traffic.count(e.name, activity.Time, figures)
	e.monitor.Feed.add(activity)
}

// Recent returns a copy of what the endpoint has seen.
func (e *Endpoint) Recent() Recent {
	e.mu.Lock()
	defer e.mu.Unlock()
	recent := e.recent
	recent.SecretUse, recent.LastRefusals = maps.Clone(recent.SecretUse), maps.Clone(recent.LastRefusals)
	return recent
}

// LastHour counts its requests that passed, and its refusals by reason.
func (e *Endpoint) LastHour() (passed int, refusals map[string]int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	refusals, now := map[string]int{}, time.Now().Unix()/60
	for _, minute := range e.minutes {
		if minute.number > now-recentMinutes {
			passed += minute.passed
			for reason, count := range minute.refusals {
				refusals[reason] += count
			}
		}
	}
	return passed, refusals
}

func optional(key, value string) zap.Field {
	if value == "" {
		return zap.Skip()
	}
	return zap.String(key, value)
}

// attributes are what a span is told of a request or an attempt.
func (e *Endpoint) attributes(activity *Activity) []attribute.KeyValue {
	return slices.DeleteFunc([]attribute.KeyValue{
		attribute.String(
			"postern.endpoint",
			e.name,
		),
		attribute.String("postern.target", activity.Target),
		attribute.String("postern.outcome", activity.Outcome),
		attribute.String(
			"postern.event.id",
			activity.EventID,
		),
		attribute.String("postern.event.type", activity.EventType),
		attribute.String("postern.request.id", activity.RequestID),
	}, func(pair attribute.KeyValue) bool { return pair.Value.AsString() == "" })
}
