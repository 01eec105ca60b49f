package modeltest

import (
	"maps"
	"math/rand/v2"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// audit waits until nothing moves, and compares what an operator can see with the model.
func (w *world) audit() {
	synctest.Wait()
	ctx, eventStore := w.t.Context(), w.process.Store
	rows, err := eventStore.List(ctx, store.Filter{}, len(w.model.events)+1)
	require.NoError(w.t, err)
	summaries, err := eventStore.Summarize(ctx)
	require.NoError(w.t, err)

	w.model.Lock()
	defer w.model.Unlock()
	expected, listed := store.Summary{}, map[string]bool{}
	for _, row := range rows {
		e := w.model.find(row.ID)
		if e == nil || !e.stored || listed[row.ID] {
			w.failf("the store has a row too many, for %s", row.ID)
			continue
		}
		listed[row.ID] = true
		w.auditRow(e, row)
		for _, facet := range store.ListFacets(endpointName, row.TargetStates) {
			expected.Add(facet, store.Count{Events: 1, Oldest: row.Received})
		}
	}
	for _, e := range w.model.events {
		if e.stored && !listed[e.id] {
			w.failf("%s is lost", e.id)
		}
	}
	got := summaries[endpointName]
	got.Settings = store.Settings{}
	require.Equal(w.t, expected, got, "Summarize must agree with List")
	if w.t.Failed() {
		w.t.FailNow()
	}
}

func (w *world) auditRow(e *modelEvent, row *event.Event) {
	state, _ := row.State()
	if row.HasBody != e.hasBody || len(row.Deliveries) != len(e.deliveries) || (e.skipped != "" && e.skipped != state) {
		w.failf("%s is %v (body: %t) and should be %q %v (body: %t)",
			e.id, maps.Collect(row.TargetStates), row.HasBody, e.skipped, e.deliveries, e.hasBody)
		return
	}
	for target, d := range e.deliveries {
		stored := row.Delivery(target)
		if d.state == event.Pending && stored.State == event.Dead {
			// Stored times are cut to microseconds.
			if d.firstTry.IsZero() || time.Since(d.firstTry) < retryFor-time.Millisecond {
				w.failf("%s is dead before it was retried for %s: %s", d, retryFor, stored.Reason)
			}
			w.notef("    %s is dead", d)
			d.state = event.Dead
		}
		if d.held && !stored.Held {
			d.queued = time.Now()
		}
		if d.held = stored.Held; d.held && !d.lackedSecret {
			w.failf("%s is held, but does not lack a secret", d)
		}
		if stored.State != d.state {
			w.failf("%s is %s and should be %s", d, stored.State, d.state)
		}
	}
	if row.HasBody && rand.IntN(4) == 0 {
		record, err := w.process.Store.Load(w.t.Context(), row.Seq)
		require.NoError(w.t, err)
		if record.Message == nil || string(record.Message.Body) != e.body() {
			w.failf("%s has lost its exact body: %s", e.id, record.Damage)
		}
	}
}
