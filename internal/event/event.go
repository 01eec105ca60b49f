// Package event is Postern's domain model: an event, its deliveries and their attempts,
// and every transition between their states. Stores apply the transitions, and define none.
//
// The numbers in cbor tags and the values of constants are stored on disk. They
// can be added to, but never changed or reused.
package event

import (
	"fmt"
	"slices"

	"github.com/caddy-postern/postern/dedupe"
)

// MaxMemberIDBytes bounds an event's MemberIDs.
const MaxMemberIDBytes = 64 << 10

// An Event is what an endpoint received. It outlives the Message.
type Event struct {
	// Seq is given by the store. It is unique, and grows in order of arrival.
	Seq uint64 `cbor:"1,keyasint"`
	// Endpoint is the endpoint's name, or beneath package directory, its ID.
	Endpoint string `cbor:"2,keyasint"`
	ID       string `cbor:"3,keyasint"`
	Type     string `cbor:"4,keyasint,omitempty"`
	ObjectID string `cbor:"5,keyasint,omitempty"`
	// Related are other IDs that the event can be found by, such as its customer.
	Related  []string `cbor:"6,keyasint,omitempty"`
	Created  Time     `cbor:"7,keyasint,omitempty"`
	Received Time     `cbor:"8,keyasint"`
	// Secrets are those that verified the event.
	Secrets  []dedupe.SecretRef `cbor:"9,keyasint,omitempty"`
	Identity dedupe.Identity    `cbor:"10,keyasint"`
	// HasBody is whether the store has the Message. Clearing it erases the
	// message and the apps' replies.
	HasBody bool `cbor:"14,keyasint,omitempty"`
	// Copies counts the arrivals after the first.
	Copies int `cbor:"21,keyasint,omitempty"`
	// History holds the steps that belong to no one delivery.
	History History `cbor:"22,keyasint,omitempty"`
	// MemberIDs are those of a batch's events, to find it by.
	MemberIDs []string `cbor:"23,keyasint,omitempty"`
	// Backfilled marks an event that was fetched from the provider's API.
	Backfilled bool `cbor:"24,keyasint,omitempty"`

	// Deliveries has one for each target that is to get the event.
	Deliveries []Delivery `cbor:"25,keyasint,omitempty"`
	// Skipped is set instead if the event goes to no target.
	Skipped *Skip `cbor:"26,keyasint,omitempty"`
	// Number 27 is retired.
}

// A Skip says why an event has no deliveries: it is filtered or a duplicate, or was one until it was discarded.
type Skip struct {
	State  State  `cbor:"1,keyasint"`
	Reason string `cbor:"2,keyasint,omitempty"`
	At     Time   `cbor:"3,keyasint"`
}

// Delivery returns the event's delivery to a target, or nil. A nil event has none.
func (e *Event) Delivery(target string) *Delivery {
	if e == nil {
		return nil
	}
	for i := range e.Deliveries {
		if e.Deliveries[i].Target == target {
			return &e.Deliveries[i]
		}
	}
	return nil
}

// AddDelivery gives the event a delivery to a target that it has none for.
func (e *Event) AddDelivery(delivery Delivery) *Delivery {
	e.Deliveries, e.Skipped = append(e.Deliveries, delivery), nil
	return &e.Deliveries[len(e.Deliveries)-1]
}

// Skip leaves the event with no deliveries.
func (e *Event) Skip(state State, reason string, now Time) {
	e.Deliveries, e.Skipped = nil, &Skip{state, reason, now}
}

// MostUrgent returns the delivery that most needs an operator's attention, or nil for a skipped event.
func (e *Event) MostUrgent() (urgent *Delivery) {
	rank := func(d *Delivery) int {
		return slices.Index([]State{Dead, Held, Pending, Delivered, Discarded}, d.EffectiveState())
	}
	for i := range e.Deliveries {
		if delivery := &e.Deliveries[i]; urgent == nil || rank(delivery) < rank(urgent) {
			urgent = delivery
		}
	}
	return urgent
}

// State sums the event up, with the reason for that state.
func (e *Event) State() (state State, reason string) {
	if urgent := e.MostUrgent(); urgent != nil {
		return urgent.State, urgent.Reason
	}
	if e.Skipped == nil {
		return "", ""
	}
	return e.Skipped.State, e.Skipped.Reason
}

// Finished returns when the last delivery finished, or zero while one has not.
func (e *Event) Finished() (last Time) {
	if e.Skipped != nil {
		return e.Skipped.At
	}
	for i := range e.Deliveries {
		if !e.Deliveries[i].State.Finished() {
			return 0
		}
		last = max(last, e.Deliveries[i].Finished)
	}
	return last
}

// RecordAttempt adds an attempt to one of the event's deliveries, and numbers its reply if there is one.
func (e *Event) RecordAttempt(delivery *Delivery, step Step, hasReply bool) {
	step.Kind = StepAttempt
	if hasReply {
		step.Reply = e.LastReply() + 1
	}
	delivery.Attempts = max(delivery.Attempts, step.Attempt)
	delivery.History.Add(step)
}

// LastReply returns the highest reply number in the event's timeline. It is zero for none, and for a nil event.
func (e *Event) LastReply() (number int) {
	if e != nil {
		for _, step := range e.Steps {
			number = max(number, step.Reply)
		}
	}
	return number
}

// Steps yields every step of the event and its deliveries, with its target or "".
func (e *Event) Steps(yield func(string, Step) bool) {
	for _, step := range e.History {
		if !yield("", step) {
			return
		}
	}
	for i := range e.Deliveries {
		for _, step := range e.Deliveries[i].History {
			if !yield(e.Deliveries[i].Target, step) {
				return
			}
		}
	}
}

// KeepsReply reports whether the reply with this number belongs to a step that is still in the history.
func (e *Event) KeepsReply(number int) bool {
	for _, step := range e.Steps {
		if step.Reply == number {
			return e.HasBody
		}
	}
	return false
}

// Clone returns a copy whose deliveries and histories can be changed without changing e's.
func (e *Event) Clone() *Event {
	clone := *e
	clone.History, clone.Deliveries = slices.Clone(e.History), slices.Clone(e.Deliveries)
	for i := range clone.Deliveries {
		clone.Deliveries[i].History = slices.Clone(e.Deliveries[i].History)
	}
	return &clone
}

// CloneDelivery is like Clone, but only the returned delivery to target can be changed. That is nil if there is none.
func (e *Event) CloneDelivery(target string) (*Event, *Delivery) {
	clone := *e
	clone.Deliveries = slices.Clone(e.Deliveries)
	delivery := clone.Delivery(target)
	if delivery != nil {
		delivery.History = slices.Clone(delivery.History)
	}
	return &clone, delivery
}

// Discard ends the deliveries, which must be the event's own, or with none, a skipped
// event. The body is erased unless another delivery still needs it.
func (e *Event) Discard(deliveries []*Delivery, step Step) {
	describe := func(before State) string { return fmt.Sprintf("%s %s while %s", step.Kind, step.Note, before) }
	if e.Skipped != nil {
		e.History.Add(step)
		e.Skip(Discarded, describe(e.Skipped.State), step.At)
	}
	for _, delivery := range deliveries {
		delivery.History.Add(step)
		delivery.Conclude(Discarded, describe(delivery.State), step.At)
	}
	e.HasBody = e.Finished() == 0
}
