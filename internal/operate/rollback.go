package operate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/caddy-postern/postern/internal/alert"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

type subject struct{ endpoint, object string }

// A moment places an event in the life of its object.
type moment struct {
	id                string
	created, received event.Time
	seq               uint64
}

func momentOf(evt *event.Event) moment {
	return moment{evt.ID, cmp.Or(evt.Created, evt.Received), evt.Received, evt.Seq}
}

func (m moment) after(other moment) bool {
	return cmp.Or(cmp.Compare(m.created, other.created), cmp.Compare(m.seq, other.seq)) > 0
}

// creationSlack allows for a provider's clock being ahead of the one that stamps arrivals.
const creationSlack = time.Hour

// warn points out queues that are not moving, and events whose replay could roll an object back.
func (r *replay) warn(ctx context.Context, outcome *Outcome) error {
	if r.resigned > 0 {
		outcome.Warnings = append(
			outcome.Warnings,
			fmt.Sprintf(
				"%d of the events came under a secret that is not in the config, and go out under one that is",
				r.resigned,
			),
		)
	}
	summaries, err := r.Store.Summarize(ctx)
	if err != nil {
		return err
	}
	for _, queue := range slices.SortedFunc(maps.Keys(r.queues), func(a, b event.QueueID) int {
		return strings.Compare(a.Endpoint+" "+a.Target, b.Endpoint+" "+b.Target)
	}) {
		settings := summaries[queue.Endpoint].Settings
		subject := alert.Problem{Endpoint: queue.Endpoint, Target: queue.Target}.Subject()
		health, _ := r.Monitor.Endpoint(queue.Endpoint).Target(queue.Target).Health()
		if settings.IsPaused(queue.Target) {
			outcome.Warnings = append(outcome.Warnings, subject+" is paused, so nothing goes out until it is resumed")
		} else if health.Unwell() {
			outcome.Warnings = append(
				outcome.Warnings,
				fmt.Sprintf("the app of %s is %s, so nothing goes out until it is back", subject, health.State),
			)
		}
	}
	if len(r.byObject) == 0 {
		return nil
	}
	since, objects := event.Now(), store.ObjectSet{}
	for about, moments := range r.byObject {
		objects[about.object] = true
		for _, chosen := range moments {
			since = min(since, chosen.created, chosen.received)
		}
	}
	newest := map[subject]moment{}
	filter := store.Filter{
		State:     event.Delivered,
		Target:    r.change.Target,
		AnyObject: &objects,
		Since:     since.Add(-creationSlack),
	}
	err = store.Each(ctx, r.Store, filter, func(evt *event.Event) error {
		if about := (subject{evt.Endpoint, evt.ObjectID}); momentOf(evt).after(newest[about]) {
			newest[about] = momentOf(evt)
		}
		return nil
	})
	if err != nil {
		return err
	}

	var overtaken []string
	count := 0
	for about, delivered := range newest {
		for _, chosen := range r.byObject[about] {
			if !delivered.after(chosen) || delivered.id == chosen.id {
				continue
			}
			count++
			if count <= maxWarnings {
				overtaken = append(
					overtaken,
					fmt.Sprintf(
						"%s may roll %s back: the newer event %s was already delivered",
						chosen.id,
						about.object,
						delivered.id,
					),
				)
			}
		}
	}
	slices.Sort(overtaken)
	if count > maxWarnings {
		overtaken = append(
			overtaken,
			fmt.Sprintf("%d more of the events are older than one that was already delivered", count-maxWarnings),
		)
	}
	outcome.Warnings = append(outcome.Warnings, overtaken...)
	return nil
}
