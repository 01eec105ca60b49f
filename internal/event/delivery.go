package event

import (
	"time"

	"github.com/cespare/xxhash/v2"
)

// DefaultTarget is the name of the target that an endpoint's own `to` or `deliver` makes.
const DefaultTarget = "default"

// A Delivery is one event's progress toward one target.
type Delivery struct {
	Target string `cbor:"1,keyasint"`
	// OrderKey is shared by the target's deliveries that go out one at a time, oldest first. Zero is none.
	OrderKey uint64 `cbor:"2,keyasint,omitempty"`
	State    State  `cbor:"3,keyasint"`
	// Reason says why it is held, dead or discarded.
	Reason   string `cbor:"4,keyasint,omitempty"`
	Finished Time   `cbor:"5,keyasint,omitempty"`
	// Held marks a pending delivery that cannot go out under the present config. See Hold.
	Held bool `cbor:"6,keyasint,omitempty"`
	// Round counts the times that it was queued again, so that an attempt can tell that this happened meanwhile.
	Round    int     `cbor:"7,keyasint,omitempty"`
	Attempts int     `cbor:"8,keyasint,omitempty"`
	History  History `cbor:"9,keyasint,omitempty"`
	Retry    Retry   `cbor:"10,keyasint,omitzero"`
}

// Retry is a pending delivery's schedule. It starts again whenever the delivery is queued.
type Retry struct {
	// Due is the time of the next attempt, or zero for at once. Wait is the delay that was chosen.
	Due  Time          `cbor:"1,keyasint,omitempty"`
	Wait time.Duration `cbor:"2,keyasint,omitempty"`
	// Strict forbids an attempt before Due. Without it, a later event with the same
	// order key brings the attempt forward, so that it does not overtake this one.
	Strict bool `cbor:"3,keyasint,omitempty"`
	// Failures counts those that were the event's own, and Spent the retry time that they used.
	Failures int           `cbor:"4,keyasint,omitempty"`
	Spent    time.Duration `cbor:"5,keyasint,omitempty"`
	// FailedAt is when the latest attempt failed, whatever the cause.
	FailedAt Time `cbor:"6,keyasint,omitempty"`
	// Poison marks an event that failed while the target was taking others.
	Poison bool `cbor:"7,keyasint,omitempty"`
	// HeldSince is when a held delivery was first found to be so.
	HeldSince Time `cbor:"8,keyasint,omitempty"`
}

// NewDelivery returns a pending delivery whose first attempt comes after delay.
func NewDelivery(target string, orderKey uint64, now Time, delay time.Duration) Delivery {
	delivery := Delivery{Target: target, OrderKey: orderKey, State: Pending}
	if delay > 0 {
		delivery.Retry = Retry{Due: now.Add(delay), Wait: delay, Strict: true}
	}
	return delivery
}

// EffectiveState is the State, or Held.
func (d *Delivery) EffectiveState() State {
	if d.Held {
		return Held
	}
	return d.State
}

// Queued reports whether the delivery has a position in its partition. A nil one has not.
func (d *Delivery) Queued() bool {
	return d != nil && d.State == Pending && (!d.Held || d.Retry.Due != 0)
}

// Requeue makes the delivery pending and due at once, with all of its retry time.
func (d *Delivery) Requeue(step Step) {
	d.State, d.Reason, d.Finished, d.Held, d.Retry = Pending, "", 0, false, Retry{}
	d.Round++
	d.History.Add(step)
}

// Conclude takes the delivery off the queue and into state.
func (d *Delivery) Conclude(state State, reason string, now Time) {
	d.State, d.Reason, d.Held, d.Finished, d.Retry = state, reason, false, 0, Retry{}
	if state.Finished() {
		d.Finished = now
	}
}

// A held delivery that keeps its position is offered to the nodes again at intervals between these.
const (
	minHoldRetryDelay = 100 * time.Millisecond
	maxHoldRetryDelay = 10 * time.Second
)

// Hold marks a pending delivery that this node cannot send. For gracePeriod it keeps its position,
// in case another node can. Then it leaves the queue until Unhold or Requeue.
func (d *Delivery) Hold(reason string, now Time, gracePeriod time.Duration) {
	if !d.Held {
		d.Retry.HeldSince = now
		d.History.Add(Step{At: now, Kind: StepHold, Note: reason})
	}
	d.Held, d.Reason = true, reason
	d.Retry.ClearDue()
	if age := now.Sub(d.Retry.HeldSince).Abs(); age < gracePeriod {
		d.Retry.Schedule(now, min(max(age/4, minHoldRetryDelay), maxHoldRetryDelay), true)
	}
}

// Unhold makes a held delivery due at once, at its position in the queue.
func (d *Delivery) Unhold() {
	if d.Held {
		d.Held, d.Reason, d.Retry.HeldSince = false, "", 0
		d.Retry.ClearDue()
	}
}

// Postpone delays a delivery for a cause that is neither the app's nor the event's. It spends no retry time.
func (d *Delivery) Postpone(reason string, now Time, wait time.Duration) {
	d.Unhold()
	d.Retry.Failures++
	d.Retry.Schedule(now, wait, true)
	d.History.Add(Step{At: now, Kind: StepPostponed, Note: reason})
}

// Schedule sets the next attempt to wait after now.
func (r *Retry) Schedule(now Time, wait time.Duration, strict bool) {
	r.Due, r.Wait, r.Strict = now.Add(wait), wait, strict
}

// ClearDue makes the next attempt due at once.
func (r *Retry) ClearDue() { r.Due, r.Strict = 0, false }

// clockSlack is how far apart the clocks of nodes that share a store may be.
const clockSlack = time.Minute

// DueAt returns Due, but never a longer wait than was chosen, which a clock that was set back would give.
func (r *Retry) DueAt(now Time) Time {
	if r.Due.Sub(now) > r.Wait+clockSlack {
		return 0
	}
	return r.Due
}

// BackingOff reports whether the delivery waits because it failed, and so competes as a retry.
func (r *Retry) BackingOff() bool { return r.Due != 0 && r.Failures > 0 }

// HasProgressedFrom reports whether the delivery has had an attempt since it was as in earlier, or none is coming soon.
func (d *Delivery) HasProgressedFrom(earlier *Delivery) bool {
	return !d.Queued() || d.Held || d.Attempts > earlier.Attempts
}

// OrderKey turns an order key's text into a Delivery's. A collision only serialises two events.
func OrderKey(value string) uint64 {
	if value == "" {
		return 0
	}
	return xxhash.Sum64String(value) | 1<<63
}
