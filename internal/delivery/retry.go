package delivery

import (
	"time"

	"github.com/caddy-postern/postern/internal/backoff"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/sink"
)

// Retries come after about 1 s, 2 s, 4 s and so on, and from the 11th every 10 min.
const (
	firstRetryDelay = time.Second
	lastRetryDelay  = 10 * time.Minute
)

// unreachableRetryDelay is the longest wait after a failed connection. Nothing may
// overtake such an event, so a longer one would hold its order key up.
const unreachableRetryDelay = 4 * time.Second

// An outcome is what became of a delivery's task. One function, apply, writes it down.
type outcome struct {
	kind outcomeKind
	// reason says why the task was no success.
	reason string
	// result is set for an attempt, and verdict too if it failed.
	result  *sink.Result
	verdict judgement
	// holdGracePeriod is as in event.Delivery.Hold.
	holdGracePeriod time.Duration
	// replyLost is set if the store will not keep the app's reply.
	replyLost bool
}

type outcomeKind int

const (
	attempted outcomeKind = iota
	// postponed is for trouble that is not the app's or the event's. It is no attempt and spends no retry time.
	postponed
	// held sets the delivery aside until the config, a replay or a resend lets it go.
	held
	// undeliverable is for an event that can never be sent as it is.
	undeliverable
)

func (o *outcome) succeeded() bool { return o.result != nil && o.result.Outcome == sink.Succeeded }

// apply writes the outcome into a delivery of stored. leased is that delivery as it
// was when the task began. Applying it a second time changes nothing.
func (o *outcome) apply(
	stored *event.Event,
	delivery, leased *event.Delivery,
	target *endpoint.Target,
	now event.Time,
) {
	// The attempt is there already if it was overdue, or if a failed write took effect.
	number := leased.Attempts + 1
	recordAttempt := func() {
		stored.RecordAttempt(delivery, o.result.Step(number), len(o.result.Body) > 0 && !o.replyLost)
	}
	if o.succeeded() && !delivery.State.Finished() {
		recordAttempt()
		delivery.Conclude(event.Delivered, "", now)
	} else if o.kind == attempted && delivery.Attempts < number && (o.result.Outcome != sink.Unreachable || o.verdict.poison) {
		recordAttempt()
	}
	// A replay or a discard since the claim takes precedence.
	if !delivery.Queued() || delivery.Round != leased.Round || delivery.Retry != leased.Retry {
		return
	}
	switch o.kind {
	case attempted:
		delivery.Unhold()
		o.schedule(delivery, target, now)
	case postponed:
		delivery.Postpone(o.reason, now, backoff.Delay(delivery.Retry.Failures+1, firstRetryDelay, lastRetryDelay))
	case held:
		delivery.Hold(o.reason, now, o.holdGracePeriod)
	case undeliverable:
		delivery.Conclude(event.Dead, o.reason, now)
	}
}

// schedule decides what follows a failed attempt. Retry time is counted, not read off
// the clock, so that outages, pauses and Caddy's own downtime cost the event nothing.
func (o *outcome) schedule(delivery *event.Delivery, target *endpoint.Target, now event.Time) {
	retry, result, verdict := &delivery.Retry, o.result, o.verdict
	waited := min(max(result.Started.Sub(retry.FailedAt), 0), retry.Wait)
	if retry.FailedAt == 0 {
		waited = 0
	}
	unreachable := result.Outcome == sink.Unreachable
	retry.FailedAt, retry.Due, retry.Wait, retry.Strict = now, 0, 0, false
	retry.Poison = retry.Poison || (verdict.poison && !unreachable)
	asked, longest := backoff.RetryAfter(result.Header, now.Std()), lastRetryDelay
	if result.Outcome.SuggestsOutage() && (!verdict.poison || verdict.probing) {
		if asked = min(asked, longestRetryAfter); asked > 0 {
			retry.Schedule(now, asked, true)
		}
		return
	}
	retry.Failures++
	retry.Spent += waited + result.Duration
	left := target.RetryFor - retry.Spent
	if left < time.Microsecond { // times are stored no finer
		delivery.Conclude(event.Dead, o.reason, now)
		return
	}
	if unreachable {
		longest = unreachableRetryDelay
	}
	retry.Wait = min(max(backoff.Delay(retry.Failures, firstRetryDelay, longest), asked), left)
	if !verdict.probing || verdict.poison {
		retry.Due, retry.Strict = now.Add(retry.Wait), asked > 0 || !verdict.overtake
	}
}
