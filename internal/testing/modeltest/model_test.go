package modeltest

import (
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/caddy-postern/postern/internal/event"
)

// A modelEvent is a payload and what Postern owes it.
type modelEvent struct {
	payload
	// stored is false while Postern should not know the event.
	stored, hasBody bool
	// skipped is the state of an event that has no deliveries.
	skipped    event.State
	skippedAt  time.Time
	deliveries map[string]*delivery
	verifiedBy []secret
	arrival    int
}

// A delivery is what Postern owes one target.
type delivery struct {
	*modelEvent
	target string
	state  event.State
	// held, like death, depends on timing, so the model learns it from the store
	// and only checks that there was cause.
	held, lackedSecret bool
	// queued is when it last took its place, and firstTry the earliest that retry time can have been spent since.
	queued, firstTry time.Time
	finished         time.Time
}

func (d *delivery) String() string { return d.id + " to " + d.target }
func (d *delivery) owed() bool     { return d.state == event.Pending || d.state == event.Dead }

// stranded reports whether the app will not get the event unless someone acts.
func (d *delivery) stranded() bool { return d.state == event.Dead || d.held }

func (d *delivery) finish(state event.State) { d.state, d.held, d.finished = state, false, time.Now() }

func (e *modelEvent) has(wanted func(*delivery) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(e.deliveries)), wanted)
}

func (e *modelEvent) stranded() bool {
	return e.skipped == event.Filtered || e.has((*delivery).stranded)
}

func (e *modelEvent) skip(state event.State) {
	e.skipped, e.skippedAt, e.deliveries = state, time.Now(), map[string]*delivery{}
}

// A model says what the promises require. It borrows only names from the product.
// The steps and the apps both use it, under its lock.
type model struct {
	sync.Mutex
	*journal
	config config
	// entered numbers the secrets by the load that last brought each into the config.
	entered map[secret]int
	loads   int
	served  []secret
	// pausedAll is whether the pause is the endpoint's, and so also covers a target that is not in the config.
	pausedAll bool
	paused    map[string]bool
	events    []*modelEvent
	// latest is the last event stored about each object.
	latest   map[string]*modelEvent
	arrivals int
	// calls are the queues' attempts that are with the apps.
	calls []*call
	// failures holds, for each target and customer, the calls that have just failed in a row.
	failures map[partition][]*call
	// inline is the event whose sender is waiting for the app, until the app has it.
	inline *modelEvent
	// hasDied asks the store, for a death that no audit has seen yet.
	hasDied func(*delivery) bool
}

func (m *model) find(id string) *modelEvent {
	if i := slices.IndexFunc(m.events, func(e *modelEvent) bool { return e.id == id }); i >= 0 {
		return m.events[i]
	}
	return nil
}

func (m *model) eachDelivery(yield func(*delivery) bool) {
	for _, e := range m.events {
		for _, d := range e.deliveries {
			if !yield(d) {
				return
			}
		}
	}
}

// ownSigners returns the secrets that verified the event, and those with the same label.
func (m *model) ownSigners(e *modelEvent) []secret {
	return slices.DeleteFunc(slices.Clone(m.config.secrets), func(s secret) bool {
		return !slices.ContainsFunc(e.verifiedBy, func(v secret) bool {
			return v == s || (v.label != "" && v.label == s.label)
		})
	})
}

// signers returns the secrets that the event may leave under.
func (m *model) signers(e *modelEvent) []secret {
	if only := m.config.secrets; len(only) == 1 && only[0].label == "" &&
		!slices.ContainsFunc(e.verifiedBy, func(v secret) bool {
			return v.label != "" || m.entered[v] >= m.entered[only[0]]
		}) {
		return only
	}
	return m.ownSigners(e)
}

// deliverable reports whether only the app stands between the event and its delivery.
func (m *model) deliverable(d *delivery) bool {
	return d.state == event.Pending && !m.paused[d.target] && m.config.has(d.target) && len(m.signers(d.modelEvent)) > 0
}

// isBehindHeld reports whether an earlier delivery in the same partition is held.
func (m *model) isBehindHeld(d *delivery) bool {
	for other := range m.eachDelivery {
		if other.held && other.partition() == d.partition() && other.arrival < d.arrival {
			return true
		}
	}
	return false
}

func (m *model) load(c config) {
	m.config = c
	if c.absent {
		return
	}
	m.loads++
	for _, s := range c.secrets {
		if !slices.Contains(m.served, s) {
			m.entered[s] = m.loads
		}
	}
	m.served = c.secrets
	for d := range m.eachDelivery {
		if d.lackedSecret = len(m.signers(d.modelEvent)) == 0; d.held && !d.lackedSecret {
			d.held, d.queued = false, time.Now()
		}
	}
}

// route returns the targets in the config whose own filters want the event.
func (m *model) route(e *modelEvent) []string {
	return slices.DeleteFunc(slices.Clone(targets), func(target string) bool {
		return !m.config.has(target) || (target == billing && e.kind == awaitedType) ||
			(target == analytics && e.amount < 2)
	})
}

func (m *model) queue(e *modelEvent, target string) {
	if e.deliveries[target] == nil {
		e.deliveries[target] = &delivery{modelEvent: e, target: target}
	}
	d := e.deliveries[target]
	e.skipped, e.hasBody, d.state = "", true, event.Pending
	d.held, d.lackedSecret, d.queued, d.firstTry = false, false, time.Now(), time.Time{}
	if slices.ContainsFunc(m.calls, func(c *call) bool { return c.delivery == d }) {
		d.firstTry = time.Now()
	}
}

// store gives the event a row, and returns the one before it about the same object.
func (m *model) store(e *modelEvent, verifiedBy []secret) (previous *modelEvent) {
	m.arrivals++
	e.stored, e.arrival, e.verifiedBy, e.deliveries = true, m.arrivals, verifiedBy, map[string]*delivery{}
	for _, target := range m.route(e) {
		m.queue(e, target)
	}
	previous, m.latest[e.object] = m.latest[e.object], e
	return previous
}

// arrive takes a genuine request that is not passed on inline, and returns its outcome.
func (m *model) arrive(e *modelEvent, verifiedBy []secret) string {
	if e.stored {
		outcome := "duplicate"
		if e.skipped == event.Filtered {
			outcome = "filtered"
		}
		for _, target := range m.route(e) {
			if d := e.deliveries[target]; d != nil && d.stranded() && e.kind != unwantedType {
				m.queue(e, target)
				e.verifiedBy, outcome = verifiedBy, "accepted"
			}
		}
		return outcome
	}
	switch previous := m.store(e, verifiedBy); {
	case e.kind == unwantedType:
		e.skip(event.Filtered)
		return "filtered"
	case previous != nil && previous.change == e.change && !previous.stranded() &&
		e.created.Sub(previous.created).Abs() <= time.Minute:
		e.skip(event.Duplicate)
		return "duplicate"
	default:
		return "accepted"
	}
}

// replay queues the event for those of these targets that are in the config, and reports whether there
// are any. An event with no secret left gets those chosen.
func (m *model) replay(e *modelEvent, to []string, chosen []secret) bool {
	to = slices.DeleteFunc(slices.Clone(to), func(target string) bool { return !m.config.has(target) })
	if !e.hasBody || len(to) == 0 {
		return false
	}
	if len(m.ownSigners(e)) == 0 {
		e.verifiedBy = chosen
		for _, d := range e.deliveries {
			d.held, d.queued = false, time.Now()
		}
	}
	for _, target := range to {
		m.queue(e, target)
	}
	return true
}

func (m *model) discard(e *modelEvent, from []string) bool {
	if !e.hasBody {
		return false
	}
	if e.skipped != "" {
		e.skip(event.Discarded)
	}
	for _, target := range from {
		e.deliveries[target].finish(event.Discarded)
	}
	e.hasBody = e.has((*delivery).owed)
	m.expire()
	return true
}

func (m *model) expire() {
	for _, e := range m.events {
		if !e.stored || e.has((*delivery).owed) {
			continue
		}
		age := time.Duration(math.MaxInt64)
		if e.skipped != "" {
			age = time.Since(e.skippedAt)
		}
		for _, d := range e.deliveries {
			age = min(age, time.Since(d.finished))
		}
		e.hasBody = e.hasBody && age < keep
		if age >= remember {
			e.stored, e.skipped, e.deliveries = false, "", nil
			if m.latest[e.object] == e {
				delete(m.latest, e.object)
			}
		}
	}
}
