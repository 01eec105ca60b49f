package catchup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
)

// The periodic backfill asks for an event at most five times, with 1, 2, 4 and 8 periods
// between. The last two are saved until the hook works again, so that a long outage
// does not use them up.
const (
	blindRedeliveries = 3
	maxRedeliveries   = 5
)

// maxRefusals in a row end a backfill, since an API may ban a client that keeps making bad requests.
const maxRefusals = 5

// repeats is how often an event has been sent again, and when it was last sent.
type repeats struct {
	count int
	last  event.Time
}

// A lostEvent is one whose every try has failed.
type lostEvent struct {
	first Entry
	// status is that of the latest try.
	status int
	repeats
}

// askedFor counts this node's requests by event ID. The provider's list has the
// count that outlives a restart, but it is minutes late, and leaves out refused requests.
type askedFor struct {
	mu     sync.Mutex
	events map[string]repeats
}

func (a *askedFor) note(evt *lostEvent) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.events == nil {
		a.events = map[string]repeats{}
	}
	a.events[evt.first.Try.EventID] = repeats{evt.count + 1, event.Now()}
}

// addTo corrects the list's count for each event, and forgets the requests made before a time.
func (a *askedFor) addTo(events []*lostEvent, since event.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.events, func(_ string, asked repeats) bool { return asked.last < since })
	for _, evt := range events {
		asked := a.events[evt.first.Try.EventID]
		evt.repeats = repeats{max(evt.count, asked.count), max(evt.last, asked.last)}
	}
}

// redeliver asks the provider for the events that it failed to send, oldest first.
func (j *job) redeliver(ctx context.Context, source Redeliverer) error {
	lost, lastSuccess, err := j.findLost(ctx)
	if err != nil {
		return err
	}
	j.asked.addTo(lost, event.Now().Add(-j.Source.Reach()))
	if j.request.periodic {
		j.reportFailedRepeats(lost)
	}
	if limit := source.HourlyLimit(); j.request.DryRun && len(lost) > limit {
		warning := fmt.Sprintf("the provider allows %d redeliveries an hour, so this takes more than one run", limit)
		j.outcome.Warnings = append(j.outcome.Warnings, warning)
	}
	var refusal error
	refusals := 0
	for i, evt := range lost {
		// Only the next listing can show that it has arrived.
		j.comeBackTo(evt.first.At)
		switch {
		case j.request.periodic && !j.isDue(evt, lastSuccess):
			j.outcome.Missing++
			continue
		case j.request.DryRun:
			j.outcome.Requested++
			continue
		}
		err := source.Redeliver(ctx, evt.first.Try.ID)
		if err == nil {
			j.outcome.Requested, refusals = j.outcome.Requested+1, 0
		} else {
			j.outcome.Missing, refusals, refusal = j.outcome.Missing+1, refusals+1, err
		}
		// One event that the provider will not send must not hold up the others.
		goOn := err == nil || isPermanent(err)
		if goOn {
			j.asked.note(evt)
		}
		if !goOn || refusals == maxRefusals {
			return fmt.Errorf("stopped after asking for %d of %d redeliveries: %w", j.outcome.Requested, len(lost), err)
		}
		j.request.Progress(i+1, len(lost))
	}
	if refusal != nil {
		j.trouble = append(j.trouble, "a redelivery was refused: "+refusal.Error())
	}
	if j.outcome.Requested > 0 && !j.request.DryRun {
		j.Log.Info("redeliveries requested", zap.Int("count", j.outcome.Requested))
	}
	return nil
}

// findLost returns the wanted events that never arrived, oldest first, and counts the others.
// An event belongs to the period of its first try, so a failed redelivery never looks like a new event.
func (j *job) findLost(ctx context.Context) (lost []*lostEvent, lastSuccess event.Time, err error) {
	var listed []*lostEvent
	failed := map[string]*lostEvent{}
	err = j.eachEntry(ctx, func(entry *Entry) error {
		id := entry.Try.EventID
		evt := cmp.Or(failed[id], &lostEvent{status: entry.Try.Status})
		if entry.Failed {
			failed[id], evt.last = evt, max(evt.last, entry.At)
		} else {
			j.seen[id], lastSuccess = true, max(lastSuccess, entry.At)
		}
		switch {
		case entry.Try.Repeated:
			evt.count++
		case evt.first.At == 0 && (j.request.Until == 0 || entry.At <= j.request.Until):
			evt.first, listed = *entry, append(listed, evt)
		}
		return nil
	})
	j.outcome.Listed = len(listed)
	for _, evt := range slices.Backward(listed) {
		switch {
		case !wantsType(j.Endpoint, evt.first.Try.EventType):
			j.outcome.Unwanted++
		case j.seen[evt.first.Try.EventID]:
			j.outcome.Seen++
		case j.isEarlier(evt.first.At):
			j.outcome.Earlier++
		default:
			lost = append(lost, evt)
		}
	}
	return lost, lastSuccess, err
}

// wantsType is false only if `events` would filter the type. The other filters need the body, and apply when it arrives.
func wantsType(at *endpoint.Endpoint, kind string) bool {
	passes := func(filter *endpoint.Filter) bool {
		return kind == "" || len(filter.Events) == 0 || filter.Events.Match(kind)
	}
	return passes(&at.Filter) &&
		(at.Inline.Match(kind) || slices.ContainsFunc(at.Targets, func(target *endpoint.Target) bool { return passes(&target.Filter) }))
}

// isDue reports whether the periodic backfill is to ask for the event now.
func (j *job) isDue(evt *lostEvent, lastSuccess event.Time) bool {
	switch {
	case evt.count == 0:
		return true
	case evt.count >= maxRedeliveries, evt.count >= blindRedeliveries && lastSuccess <= evt.last:
		return false
	default:
		return event.Now().Sub(evt.last) >= j.Every<<(evt.count-1)
	}
}

// reportFailedRepeats says so if asking has not helped.
func (j *job) reportFailedRepeats(lost []*lostEvent) {
	failing := slices.DeleteFunc(slices.Clone(lost), func(evt *lostEvent) bool { return evt.count == 0 })
	if len(failing) == 0 {
		return
	}
	oldest, answer := failing[0], "no answer"
	if oldest.status != 0 {
		answer = fmt.Sprint("status ", oldest.status)
	}
	j.trouble = append(
		j.trouble,
		fmt.Sprintf(
			"%s did not arrive even after a redelivery was requested; the oldest is %s, which last got %s; "+
				"fix the cause, then run `caddy postern backfill %s --since %s`",
			english.Plural(
				len(failing),
				"event",
				"",
			),
			oldest.first.Try.EventID,
			answer,
			j.Endpoint.Name,
			oldest.first.At.Std().Format(time.RFC3339),
		),
	)
}
