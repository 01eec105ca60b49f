package delivery

import (
	"slices"
	"time"

	"github.com/caddy-postern/postern/internal/backoff"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/sink"
)

const (
	// failingAfter is how many different events must fail, with no success between them, for the target to be failing.
	failingAfter = 5
	// downAfter is how long the signs of an outage must last for the target to be down. A quick restart is not worth an alarm.
	downAfter = 2 * time.Second
	// forgetAfter is how long an outage is believed while there is no event to probe with.
	forgetAfter = 15 * time.Second
	// longestRetryAfter bounds how long an app can stop all of its deliveries.
	longestRetryAfter = 10 * time.Minute
	// quickly is how soon after a failure a later event must start, for the failure to count as just before it.
	quickly = time.Second
)

// health tells a failing app from a failing event. It does no I/O and reads no clock.
type health struct {
	monitor.Health
	// lastSuccess is when the latest successful attempt began.
	lastSuccess event.Time
	// failed holds the first few events to have failed since then, and failedSince is when the first did.
	failed      []uint64
	failedSince time.Time
	// downSince is zero unless the latest sign was of an outage, and lastDown is the time of the latest such sign.
	downSince, lastDown time.Time
	// probes is nil while deliveries go out normally.
	probes *probes
}

// A judgement is what health makes of a failed attempt.
type judgement struct {
	// poison means that the target takes other events, so the failure is this one's own.
	poison bool
	// probing means that the target is being probed, so the event waits for that and not for a backoff.
	probing bool
	// overtake lets the next event with the same order key be tried now.
	overtake bool
	// backingOff lists other events whose backoff should end, since their failures have turned out to be the target's.
	backingOff []uint64
}

// succeeded takes in a successful attempt. One that began before the trouble did says nothing about it.
func (h *health) succeeded(result *sink.Result, now time.Time) {
	h.LastTry = now
	if h.probes == nil || result.Started >= h.probes.began {
		*h = health{
			Health:      monitor.Health{State: monitor.Up, LastTry: now},
			lastSuccess: max(h.lastSuccess, result.Started),
		}
	}
}

// judge takes in a failed attempt at the event with this Seq, whose schedule was retry.
// Pace is the least time before the next attempt can start.
func (h *health) judge(
	seq uint64,
	retry *event.Retry,
	result *sink.Result,
	pace time.Duration,
	now time.Time,
) (verdict judgement) {
	h.LastTry = now
	reached := result.Outcome != sink.Unreachable
	tookOthers := h.probes == nil && retry.FailedAt != 0 && h.lastSuccess >= retry.FailedAt
	if verdict.poison = tookOthers || (retry.Poison && reached); verdict.poison {
		verdict.probing, verdict.overtake = h.probes != nil, reached
		return verdict
	}
	wasProbing := h.probes != nil
	if result.Outcome.SuggestsOutage() {
		h.noteOutage(result, now)
	} else {
		h.noteFailure(seq, result, now)
	}
	if verdict.probing = h.probes != nil; verdict.probing {
		h.probes.lastSign = now
		if !wasProbing {
			verdict.backingOff = slices.Clone(h.failed)
		}
	}
	// The app may have come back while this attempt hung, and a later event would then pass it for no reason.
	if result.Outcome != sink.Failed || result.Status == 0 {
		pace += result.Duration
	}
	switch {
	case !reached:
	case pace > quickly:
		verdict.overtake = !verdict.probing && retry.Failures >= 2
	case verdict.probing:
		verdict.overtake = retry.FailedAt != 0 && h.probes.allowOvertake(now)
	default:
		verdict.overtake = true
	}
	return verdict
}

func (h *health) noteOutage(result *sink.Result, now time.Time) {
	again := !h.downSince.IsZero()
	h.lastDown = now
	if !again {
		h.downSince = now.Add(-result.Duration)
	}
	if h.probes == nil {
		h.probes = newProbes(now)
	}
	asked := min(backoff.RetryAfter(result.Header, now), longestRetryAfter)
	h.probes.notBefore = now.Add(asked)
	if (again && now.Sub(h.downSince) >= downAfter) || asked >= downAfter {
		h.become(monitor.Down, h.downSince, result)
	}
}

func (h *health) noteFailure(seq uint64, result *sink.Result, now time.Time) {
	if result.Started < h.lastSuccess {
		return // the target has taken another event since this attempt began
	}
	h.downSince = (time.Time{})
	if h.failed == nil {
		h.failedSince = now
	}
	if len(h.failed) < failingAfter && !slices.Contains(h.failed, seq) {
		h.failed = append(h.failed, seq)
	}
	switch {
	case len(h.failed) == failingAfter:
		// The first probes try new events, and so soon show if this was only a run of poison ones.
		if h.probes == nil {
			h.probes = newProbes(now)
		} else if event.At(now).Sub(h.probes.began) >= quickly {
			h.become(monitor.Failing, h.failedSince, result)
		}
	case h.probes == nil || (result.Status != 0 && now.Sub(h.lastDown) > slices.Max(roundDelays)):
		// The app has answered for a whole round, and too few events have failed to blame it.
		h.Health, h.probes = monitor.Health{State: monitor.Up, LastTry: now}, nil
	}
}

func (h *health) become(state monitor.HealthState, since time.Time, result *sink.Result) {
	if !h.Unwell() {
		h.Since = since
	}
	h.State, h.Reason = state, result.Reason()
}

// foundNothing takes in a probe that had no event to send.
func (h *health) foundNothing(now time.Time) {
	if now.Sub(h.probes.lastSign) >= forgetAfter {
		*h = health{Health: monitor.Health{State: monitor.Unknown, LastTry: h.LastTry}, lastSuccess: h.lastSuccess}
	}
}
