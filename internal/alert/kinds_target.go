package alert

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
)

// backlogThreshold is how long a delivery may be pending, beyond its target's delay.
const backlogThreshold = time.Hour

// AppDown is open while a target's health is monitor.Down.
var AppDown = defineKind(definition{
	kind:         "app_down",
	rank:         60,
	checkTarget:  newHealthCheck(monitor.Down),
	isResolved:   isAppRecovered,
	resolvedText: "Events no longer wait for the app.",
	notifyDelay:  func(notifyAfter time.Duration) time.Duration { return notifyAfter },
})

// AppFailing is open while a target's health is monitor.Failing.
var AppFailing = defineKind(definition{
	kind:         "app_failing",
	rank:         70,
	checkTarget:  newHealthCheck(monitor.Failing),
	isResolved:   isAppRecovered,
	resolvedText: "Events no longer wait for the app.",
	notifyDelay:  func(notifyAfter time.Duration) time.Duration { return notifyAfter },
	// An app that goes from down to failing has not recovered in between.
	keyKind: AppDown,
})

// newHealthCheck returns a check for a target whose health is state, unless a delivery loop is the cause.
func newHealthCheck(state monitor.HealthState) func(context.Context, *targetScope) []Problem {
	return func(_ context.Context, s *targetScope) []Problem {
		if s.health.State != state || !s.getLoopStatus(s.queue.Endpoint, s.queue.Target).Since.IsZero() {
			return nil
		}
		pendingCount := s.tally.Counts[event.Pending]
		return []Problem{{
			State: event.Pending,
			Count: pendingCount,
			Since: s.health.Since,
			Text: fmt.Sprintf("The app has been %s since %s, and %s waiting.",
				state, formatTime(s.health.Since), formatEventCount(pendingCount)),
			Reason: s.health.Reason,
		}}
	}
}

func isAppRecovered(f *Findings, problem *Problem) bool {
	if f.Config.Endpoints[problem.Endpoint].Target(problem.Target) == nil {
		return true
	}
	health, _ := f.monitor.Endpoint(problem.Endpoint).Target(problem.Target).Health()
	if health.State == monitor.Up {
		return true
	}
	return f.Summaries != nil && f.Summaries[problem.Endpoint].Target(problem.Target).Counts[event.Pending] == 0
}

// DeadEvents is open while a target has dead deliveries.
var DeadEvents = defineKind(definition{
	kind: "dead_events",
	rank: 80,
	checkTarget: func(_ context.Context, s *targetScope) []Problem {
		count := s.tally.Counts[event.Dead]
		if count == 0 {
			return nil
		}
		text := formatEventCount(count) + " dead, and no longer retried. Fix the cause, and then replay or discard."
		return []Problem{{State: event.Dead, Count: count, Text: text}}
	},
	resolvedText: "No dead events are left.",
	shared:       true,
})

// HeldEvents is open while a configured target has held deliveries.
var HeldEvents = defineKind(definition{
	kind: "held_events",
	rank: 90,
	checkTarget: func(_ context.Context, s *targetScope) []Problem {
		count := s.tally.Counts[event.Held]
		if s.target == nil || count == 0 {
			return nil
		}
		text := formatEventCount(count) + " held, because a secret or key has left the config. Put it back, or replay."
		return []Problem{{State: event.Held, Count: count, Text: text}}
	},
	resolvedText: "No held events are left.",
	shared:       true,
})

// OrphanedEvents is open while a target that is not in the config has pending deliveries.
var OrphanedEvents = defineKind(definition{
	kind: "orphaned_events",
	rank: 100,
	checkTarget: func(_ context.Context, s *targetScope) []Problem {
		count := s.tally.Counts[event.Pending]
		if s.target != nil || count == 0 || s.Config.isFormerName(s.queue.Endpoint) {
			return nil
		}
		text := formatEventCount(count) + " waiting for an endpoint or target that is not in the config. " +
			"Put it back, replay elsewhere, or discard."
		return []Problem{{State: event.Pending, Count: count, Text: text}}
	},
	resolvedText: "No events wait for a missing endpoint or target.",
	shared:       true,
})

// Backlog is open while a configured target's oldest pending delivery is older than backlogThreshold.
var Backlog = defineKind(definition{
	kind: "backlog",
	rank: 110,
	checkTarget: func(ctx context.Context, s *targetScope) []Problem {
		if s.target == nil {
			return nil
		}
		count, maxAge := s.tally.Counts[event.Pending], backlogThreshold+s.target.Delay
		if count == s.tally.Counts[event.Held] || event.Now().Sub(s.tally.OldestPending) <= maxAge {
			s.queueHeads.evict(s.queue)
			return nil
		}
		enqueuedAt := s.queueHeads.getEnqueueTime(ctx, s.store, s.queue, s.tally.OldestPending)
		if time.Since(enqueuedAt) <= maxAge {
			return nil
		}
		text := fmt.Sprintf("%s pending, the oldest since %s.", formatEventCount(count), formatTime(enqueuedAt))
		return []Problem{{State: event.Pending, Count: count, Since: enqueuedAt.Add(maxAge), Text: text}}
	},
	resolvedText: "No event has been pending for an hour.",
	shared:       true,
})

// formatEventCount returns the subject and verb of a sentence, such as "2 events are".
func formatEventCount(count int) string { return english.Plural(count, "event is", "events are") }
