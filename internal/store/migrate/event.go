package migrate

import (
	"strings"
	"time"

	"github.com/caddy-postern/postern/internal/event"
)

// An Event is an event in any format. In format 1 an event was its own single
// delivery. Later formats use none of the same numbers for other things.
type Event struct {
	event.Event
	OrderKey   uint64        `cbor:"11,keyasint"`
	State1     event.State   `cbor:"12,keyasint"`
	Reason     string        `cbor:"13,keyasint"`
	Finished1  event.Time    `cbor:"15,keyasint"`
	Due        event.Time    `cbor:"16,keyasint"`
	Held       bool          `cbor:"17,keyasint"`
	Attempts   int           `cbor:"18,keyasint"`
	Failures   int           `cbor:"19,keyasint"`
	RetrySpent time.Duration `cbor:"20,keyasint"`
}

// Upgrade returns the event in the present format.
func (old *Event) Upgrade() *event.Event {
	upgraded := old.Event
	if old.State1 == "" {
		return &upgraded
	}
	upgraded.Identity.Moved = len(upgraded.History) > 0 && upgraded.History[0].Kind == event.StepMove &&
		strings.HasPrefix(upgraded.History[0].Note, "from ")
	if old.State1 == event.Filtered || old.State1 == event.Duplicate {
		upgraded.Skip(old.State1, old.Reason, old.Finished1)
		return &upgraded
	}
	delivery := event.Delivery{
		Target:   event.DefaultTarget,
		OrderKey: old.OrderKey,
		State:    old.State1,
		Reason:   old.Reason,
		Finished: old.Finished1,
		Held:     old.Held,
		Attempts: old.Attempts,
		Retry:    event.Retry{Failures: old.Failures, Spent: old.RetrySpent},
	}
	if old.Due != 0 && !old.Held {
		// Format 1 did not keep the wait. It was a delay, or else a backoff of at most 10 minutes.
		delivery.Retry.Due, delivery.Retry.Wait, delivery.Retry.Strict = old.Due, old.Due.Sub(
			old.Received,
		), old.Failures == 0
		if old.Failures > 0 {
			delivery.Retry.Wait = 10 * time.Minute
		}
	}
	upgraded.History = nil
	for _, step := range old.History {
		if step.Kind == event.StepCopy || step.Kind == event.StepMove {
			upgraded.History = append(upgraded.History, step)
			continue
		}
		// A reply had its attempt's number.
		step.Reply = step.Attempt
		delivery.History = append(delivery.History, step)
	}
	upgraded.Deliveries = []event.Delivery{delivery}
	return &upgraded
}
