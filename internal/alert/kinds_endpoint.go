package alert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// Anyone can send a burst of invalid signatures. They are a problem only after minSignatureFailures in a row that
// span Config.NotifyAfter and at least minSignatureFailureSpan. It ends signatureFailureTTL after the last one.
const (
	minSignatureFailures    = 3
	minSignatureFailureSpan = 5 * time.Second
	signatureFailureTTL     = 24 * time.Hour
)

// SignaturesFailing is open while every signed request to an endpoint fails verification.
var SignaturesFailing = defineKind(definition{
	kind: "signatures_failing",
	rank: 40,
	checkEndpoint: func(_ context.Context, s *endpointScope) []Problem {
		failures := s.monitor.Endpoint(s.endpoint.Name).Recent().WronglySigned
		minSpan := max(s.Config.NotifyAfter, minSignatureFailureSpan)
		isSustained := failures.Count >= minSignatureFailures && failures.Last.Sub(failures.First) >= minSpan
		if !isSustained || time.Since(failures.Last) >= signatureFailureTTL {
			return nil
		}
		return []Problem{{
			Count: failures.Count,
			Since: failures.First,
			Text: fmt.Sprintf("The last %d signed requests all failed verification. Check the secret and the clock.",
				failures.Count),
			Reason:  failures.Reason,
			Command: "refused --endpoint " + s.endpoint.Name,
		}}
	},
	isResolved: func(f *Findings, problem *Problem) bool {
		if f.Config.Endpoints[problem.Endpoint] == nil {
			return true
		}
		recent := f.monitor.Endpoint(problem.Endpoint).Recent()
		lastFailureAt := maxTime(recent.WronglySigned.Last, problem.Since)
		return !recent.LastVerified.IsZero() || time.Since(lastFailureAt) >= signatureFailureTTL
	},
	resolvedText: "Requests are no longer failing verification.",
})

// DeliveryLoop is open while a target's deliveries return to its own endpoint.
// It is an endpoint check because an inline default target is not among the endpoint's Targets.
var DeliveryLoop = defineKind(definition{
	kind: "delivery_loop",
	rank: 50,
	checkEndpoint: func(_ context.Context, s *endpointScope) (problems []Problem) {
		targets := s.endpoint.Targets
		if !slices.Contains(targets, s.endpoint.Default) {
			targets = append([]*endpoint.Target{s.endpoint.Default}, targets...)
		}
		for _, target := range targets {
			if since := s.getLoopStatus(s.endpoint.Name, target.Name).Since; !since.IsZero() {
				problems = append(problems, Problem{
					Target: target.Name,
					Since:  since,
					Text: "Deliveries come back to this endpoint and never reach the app. " +
						"Point `to` at the app itself, and reload.",
				})
			}
		}
		return problems
	},
	isResolved: func(f *Findings, problem *Problem) bool {
		configured := f.Config.Endpoints[problem.Endpoint]
		if configured == nil || (problem.Target != event.DefaultTarget && configured.Target(problem.Target) == nil) {
			return true
		}
		return f.getLoopStatus(problem.Endpoint, problem.Target).Checked
	},
	resolvedText: "Deliveries no longer come back to the endpoint.",
})

// Silent is open while an endpoint has had no event for its ExpectEvery.
var Silent = defineKind(definition{
	kind: "silent",
	rank: 120,
	checkEndpoint: func(ctx context.Context, s *endpointScope) []Problem {
		name, interval := s.endpoint.Name, s.endpoint.ExpectEvery
		if interval <= 0 || s.Summaries == nil {
			return nil
		}
		lastVerifiedAt := s.monitor.Endpoint(name).Recent().LastVerified
		if time.Since(lastVerifiedAt) <= interval {
			return nil
		}
		lastEventAt := maxTime(lastVerifiedAt, cmp.Or(s.Summaries[name].Settings.FirstServed, event.Now()).Std())
		newest, err := s.store.List(ctx, store.Filter{Endpoint: name}, 1)
		if len(newest) > 0 {
			lastEventAt = maxTime(lastEventAt, newest[0].Received.Std())
		}
		if err != nil || time.Since(lastEventAt) <= interval {
			return nil
		}
		return []Problem{{
			Since: lastEventAt.Add(interval),
			Text: fmt.Sprintf("No event has arrived since %s. Check the webhook's URL and state at the provider.",
				formatTime(lastEventAt)),
			Command: "refused --endpoint " + name,
		}}
	},
	resolvedText: "Events are arriving again.",
})

// BackfillFailing is open while an endpoint's periodic backfill fails.
var BackfillFailing = defineKind(definition{
	kind: "backfill_failing",
	rank: 130,
	checkEndpoint: func(_ context.Context, s *endpointScope) []Problem {
		backfiller := s.Config.Backfillers[s.endpoint.Name]
		if backfiller == nil {
			return nil
		}
		// An unavailable store is reported as StoreFailing.
		failure := backfiller.Failure()
		if failure == nil || errors.Is(failure.Err, store.ErrUnavailable) {
			return nil
		}
		return []Problem{{
			Since:   failure.Since,
			Text:    "The automatic backfill is failing, so missed events are not being recovered.",
			Reason:  failure.Err.Error(),
			Command: "backfill " + s.endpoint.Name + " --since 3d --dry-run",
		}}
	},
	isResolved: func(f *Findings, problem *Problem) bool {
		backfiller := f.Config.Backfillers[problem.Endpoint]
		return backfiller == nil || backfiller.Works()
	},
	resolvedText: "The backfill works again.",
})

func maxTime(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
