package operate

import (
	"context"
	"fmt"
	"slices"

	"github.com/caddy-postern/postern/internal/event"
)

// Discard stops the deliveries that the change selects, and erases each body that no other
// delivery still needs. The events' IDs are remembered, so a resend is still a duplicate.
func (o *Operator) Discard(ctx context.Context, change Change) (*Outcome, error) {
	if change.To != "" || change.SignWith != "" {
		return nil, invalid("to and sign_with apply only to a replay")
	}
	obstacle := func(evt *event.Event) string {
		if !evt.HasBody {
			return "the body is gone already"
		}
		return ""
	}
	edit := func(evt *event.Event) { evt.Discard(change.selected(evt), change.step(event.StepDiscard, "")) }
	kept := 0
	var oldest []*event.Event
	outcome, err := o.run(ctx, &change, action{
		name: "discarded", obstacle: obstacle, apply: o.update(ctx, &change, change.Match, obstacle, edit),
		chosen: func(evt *event.Event) {
			if slices.ContainsFunc(
				evt.Deliveries,
				func(d event.Delivery) bool { return !d.State.Finished() && !change.Selects(&d) },
			) {
				kept++
			}
			if evt.Has(change.Target, event.Pending) {
				oldest = append(oldest[max(0, len(oldest)-maxLookups+1):], evt)
			}
		},
		prepare: func(outcome *Outcome) error {
			if kept > 0 {
				outcome.Warnings = append(
					outcome.Warnings,
					fmt.Sprintf("%d of the bodies are kept, because other targets are still to get them", kept),
				)
			}
			return o.warnOfAttempts(ctx, &change, oldest, outcome)
		},
	})
	if err == nil && !change.DryRun && outcome.Changed > 0 {
		// Someone who discards a body wants it off the disk now.
		err = o.Store.Expire(ctx, event.Now())
	}
	return outcome, err
}

// maxLookups is how many of the oldest pending events are checked for an attempt, since those go out first.
const maxLookups = 200

func (o *Operator) warnOfAttempts(ctx context.Context, change *Change, events []*event.Event, outcome *Outcome) error {
	for _, evt := range events {
		for _, delivery := range change.selected(evt) {
			partition, err := o.Store.GetPartitionStatus(ctx, evt.Partition(delivery))
			if err != nil {
				return err
			}
			if partition.Attempting == evt.Seq && len(outcome.Warnings) < maxWarnings {
				outcome.Warnings = append(
					outcome.Warnings,
					evt.ID+" is with the app right now; that attempt cannot be stopped, and the app may still take it",
				)
			}
		}
	}
	return nil
}
