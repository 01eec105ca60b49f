package modeltest

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddy-postern/postern/internal/event"
)

// A call is one request while it is with an app.
type call struct {
	event *modelEvent
	// delivery is nil for an inline call.
	delivery *delivery
	started  time.Time
	took     bool
}

type partition struct{ target, customer string }

func (d *delivery) partition() partition { return partition{d.target, d.customer} }

// begin judges a request that is on its way to a target's app. It returns nil for one that stands for no event.
func (m *model) begin(target string, header http.Header, body string) *call {
	m.Lock()
	defer m.Unlock()
	e := m.find(header.Get("Postern-Event-Id"))
	if e == nil || body != e.body() || header.Get("Postern-Target") != target {
		m.failf("%s got bytes that the provider never sent as %q: %q", target, header.Get("Postern-Event-Id"), body)
		return nil
	}
	m.checkSignature(e, header.Get("Stripe-Signature"))
	c := &call{event: e, started: time.Now()}
	if m.inline == e && target == event.DefaultTarget {
		m.inline = nil
		return c
	}
	d := e.deliveries[target]
	if d == nil || !m.deliverable(d) {
		m.failf("%s was sent to %s, which is not owed it now: %+v (paused: %v, config: %+v)",
			e.id, target, d, m.paused, m.config)
		return nil
	}
	c.delivery = d
	m.checkPace(d)
	m.checkOrder(d)
	if d.firstTry.IsZero() {
		d.firstTry = c.started
	}
	m.calls = append(m.calls, c)
	return c
}

func (m *model) checkSignature(e *modelEvent, header string) {
	items := strings.Split(header, ",")
	if items[0] != fmt.Sprint("t=", time.Now().Unix()) || len(items) < 2 || len(items) > 3 {
		m.failf("%s does not have the present time and one or two signatures: %q", e.id, header)
	}
	for _, signature := range items[1:] {
		isSigner := func(s secret) bool { return s.sign(e.body(), time.Now()) == signature }
		if !slices.ContainsFunc(m.signers(e), isSigner) {
			m.failf("%s has a signature by none of %v", e.id, m.signers(e))
		}
	}
}

func (m *model) checkPace(d *delivery) {
	// A call that has timed out gives up its slot, but not its order key.
	slots := 1
	for _, other := range m.calls {
		if other.delivery.target == d.target && time.Since(other.started) < timeout {
			slots++
		}
		if other.delivery.partition() == d.partition() {
			m.failf("%s overlaps %s, and both are for %s", d, other.delivery, d.customer)
		}
	}
	if slots > m.config.concurrency {
		m.failf("%s makes %d attempts at once, and concurrency is %d", d, slots, m.config.concurrency)
	}
}

// checkOrder is the promise that a failing app does not reorder events: one may go
// before an earlier one only if that has just failed, and nothing has succeeded since.
func (m *model) checkOrder(d *delivery) {
	failures := m.failures[d.partition()]
	if len(failures) > 0 && failures[len(failures)-1].event.arrival >= d.arrival {
		failures, m.failures[d.partition()] = nil, nil
	}
	for other := range m.eachDelivery {
		if other.partition() != d.partition() || other.arrival >= d.arrival || !m.deliverable(other) || other.held {
			continue
		}
		justFailed := slices.ContainsFunc(failures, func(c *call) bool { return c.delivery == other })
		cameBack := len(failures) > 0 && !other.queued.Before(failures[0].started)
		if !justFailed && !cameBack && !m.hasDied(other) {
			m.failf("%s overtook %s, which came first for %s and has not just failed", d, other, d.customer)
		}
	}
}

// took notes a success that Postern is in a position to learn of.
func (m *model) took(c *call) {
	m.Lock()
	defer m.Unlock()
	c.took = true
	if c.delivery == nil {
		m.store(c.event, c.event.verifiedBy)
		c.event.deliveries[event.DefaultTarget].finish(event.Delivered)
	} else if c.delivery.owed() {
		c.delivery.finish(event.Delivered)
	}
}

// end takes a call that is over. Nothing may overtake one that never reached the app.
func (m *model) end(c *call, reached bool) {
	m.Lock()
	defer m.Unlock()
	m.calls = slices.DeleteFunc(m.calls, func(other *call) bool { return other == c })
	if c.delivery == nil {
		return
	}
	if own := c.delivery.partition(); c.took || !reached {
		delete(m.failures, own)
	} else {
		m.failures[own] = append(m.failures[own], c)
	}
}
