package operate

import (
	"context"
	"fmt"
	"time"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// Waiting says why a pending delivery has not gone out.
type Waiting struct {
	// Reason is held, attempting, not_configured, paused, app_down, app_failing, behind, scheduled or queued.
	Reason string `json:"reason"`
	Text   string `json:"text"`
	// Since is when the attempt or the outage began.
	Since *time.Time `json:"since,omitempty"`
	// Behind is the Seq of the earlier event.
	Behind uint64 `json:"behind,omitempty"`
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// whyWaiting gives nil for a delivery that is not pending.
func (o *Operator) whyWaiting(ctx context.Context, evt *event.Event, delivery *event.Delivery) (*Waiting, error) {
	if delivery.Held {
		return &Waiting{Reason: "held", Text: "held: " + delivery.Reason}, nil
	} else if delivery.State != event.Pending {
		return nil, nil
	}
	partition, err := o.Store.GetPartitionStatus(ctx, evt.Partition(delivery))
	if err != nil {
		return nil, err
	}
	summaries, err := o.Store.Summarize(ctx)
	if err != nil {
		return nil, err
	}
	settings := summaries[evt.Endpoint].Settings
	health, _ := o.Monitor.Endpoint(evt.Endpoint).Target(delivery.Target).Health()
	switch due := delivery.Retry.DueAt(event.Now()); {
	case partition.Attempting == evt.Seq:
		return &Waiting{
			Reason: "attempting",
			Text:   "an attempt has been under way since " + stamp(partition.Since.Std()),
			Since:  optionalTime(partition.Since.Std()),
		}, nil
	case o.Config().Endpoints[evt.Endpoint].Target(delivery.Target) == nil:
		return &Waiting{Reason: "not_configured", Text: "its target is not in the config"}, nil
	case settings.IsPaused(delivery.Target):
		return &Waiting{Reason: "paused", Text: "deliveries are paused"}, nil
	case health.Unwell():
		text := fmt.Sprintf("the app has been %s since %s: %s", health.State, stamp(health.Since), health.Reason)
		return &Waiting{Reason: "app_" + string(health.State), Text: text, Since: optionalTime(health.Since)}, nil
	case partition.Head != 0 && partition.Head < evt.Seq:
		waiting := &Waiting{
			Reason: "behind",
			Text:   "it is behind an earlier event with the same order key",
			Behind: partition.Head,
		}
		earlier, err := o.Store.List(ctx, store.Filter{Before: partition.Head + 1}, 1)
		if len(earlier) > 0 {
			waiting.Text += ", " + earlier[0].ID
		}
		return waiting, err
	case due > event.Now():
		return &Waiting{Reason: "scheduled", Text: "its next attempt is due at " + stamp(due.Std())}, nil
	default:
		return &Waiting{Reason: "queued", Text: "it goes out as soon as its turn comes"}, nil
	}
}
