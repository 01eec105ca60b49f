package event

import (
	"cmp"
	"time"
)

// The default retention. Stripe can resend an event for 30 days.
const (
	DefaultKeep     = 7 * 24 * time.Hour
	DefaultRemember = 31 * 24 * time.Hour
)

// Retention says how long after an event has finished its parts are stored.
// Zero means the default.
type Retention struct {
	// Keep is for the message and the app's replies.
	Keep time.Duration `cbor:"1,keyasint,omitempty"`
	// Remember is for the event and its keys.
	Remember time.Duration `cbor:"2,keyasint,omitempty"`
}

// WithDefaults fills in what is zero. An event is never forgotten before its body.
func (r Retention) WithDefaults() Retention {
	r.Keep = cmp.Or(r.Keep, min(DefaultKeep, cmp.Or(r.Remember, DefaultRemember)))
	r.Remember = cmp.Or(r.Remember, max(DefaultRemember, r.Keep))
	return r
}

// Period returns how long a finished event stays as it is: until its body goes,
// or with no body, until it is forgotten.
func (r Retention) Period(hasBody bool) time.Duration {
	if hasBody {
		return r.WithDefaults().Keep
	}
	return r.WithDefaults().Remember
}

// Expired reports whether the event's body, and whether all of it, is past its time.
func (r Retention) Expired(event *Event, now Time) (body, all bool) {
	finished := event.Finished()
	if finished == 0 {
		return false, false
	}
	age := now.Sub(finished)
	return event.HasBody && age >= r.Period(true), age >= r.Period(false)
}

// Origin returns when the event was created, as near as is known. A provider's clock
// may be ahead of the one that stamps arrivals, but is not believed beyond an hour.
func (e *Event) Origin() Time { return min(cmp.Or(e.Created, e.Received), e.Received.Add(time.Hour)) }
