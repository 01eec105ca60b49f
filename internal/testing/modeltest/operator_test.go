package modeltest

import (
	"cmp"
	"maps"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/operate"
	"github.com/caddy-postern/postern/internal/store"
)

func (w *world) pauseOrResume() {
	target := pick(w.dice, []string{"", event.DefaultTarget, billing})
	w.setPaused(target, len(w.model.paused) == 0 && w.dice.IntN(2) == 0)
}

func (w *world) setPaused(target string, paused bool) {
	w.notef("set paused to %t for %q", paused, target)
	w.tell(func(m *model) {
		all := m.pausedAll
		m.pausedAll = paused && (all || target == "")
		for _, name := range targets {
			if named := target == "" || target == name; named && paused {
				m.paused[name] = true
			} else if named || (all && !m.config.has(name)) {
				delete(m.paused, name)
			}
		}
	})
	state := operate.PauseState{Endpoint: endpointName, Target: target, Paused: paused}
	require.NoError(w.t, w.process.Operator.SetPaused(w.t.Context(), state, "model"))
}

func isStored(e *modelEvent) bool { return e.stored }

// replay sends one event to the targets that it has, or to one that it may never have had.
func (w *world) replay() {
	chosen, target := w.chooseEvent(isStored), pick(w.dice, []string{"", "", billing, analytics})
	if chosen == nil || (target != "" && !w.model.config.has(target)) {
		return
	}
	w.notef("replay %s to %q", chosen.id, target)
	query := operate.Query{IDs: []string{chosen.id}, Filter: store.Filter{Target: target}}
	w.replayWhere(query, func(e *modelEvent) []string {
		switch {
		case e != chosen:
			return nil
		case target != "":
			return []string{target}
		case e.skipped != "":
			return w.model.route(e)
		default:
			return slices.Collect(maps.Keys(e.deliveries))
		}
	})
}

func (w *world) replayDead() {
	w.notef("replay the dead")
	w.replayWhere(operate.Query{Filter: store.Filter{State: event.Dead}}, func(e *modelEvent) []string {
		return slices.DeleteFunc(slices.Collect(maps.Keys(e.deliveries)), func(target string) bool {
			return e.deliveries[target].state != event.Dead
		})
	})
}

// replayWhere names the config's first secret for events that have none left.
func (w *world) replayWhere(query operate.Query, targetsOf func(*modelEvent) []string) {
	first := w.model.config.secrets[0]
	named := slices.DeleteFunc(slices.Clone(w.model.config.secrets), func(s secret) bool {
		return s != first && (s.label == "" || s.label != first.label)
	})
	expected := 0
	w.tell(func(m *model) {
		for _, e := range m.events {
			if m.replay(e, targetsOf(e), named) {
				expected++
			}
		}
	})
	replay := operate.Change{Query: query, SignWith: cmp.Or(first.label, "#1")}
	outcome, err := w.process.Operator.Replay(w.t.Context(), replay)
	require.NoError(w.t, err)
	require.Equal(w.t, expected, outcome.Changed, "events replayed; skipped: %v", outcome.Skipped)
}

func (w *world) discard() {
	e := w.chooseEvent(isStored)
	if e == nil {
		return
	}
	query, from := operate.Query{IDs: []string{e.id}}, slices.Sorted(maps.Keys(e.deliveries))
	if len(from) > 0 && w.dice.IntN(2) == 0 {
		query.Target = pick(w.dice, from)
		from = []string{query.Target}
	}
	w.notef("discard %s from %v", e.id, from)
	var expected bool
	w.tell(func(m *model) { expected = m.discard(e, from) })
	outcome, err := w.process.Operator.Discard(byTheModel(w.t.Context()), operate.Change{Query: query})
	require.NoError(w.t, err)
	require.Equal(w.t, expected, outcome.Changed == 1, "whether it was discarded; skipped: %v", outcome.Skipped)
}

func (w *world) expire() {
	w.notef("expire")
	w.tell((*model).expire)
	require.NoError(w.t, w.process.Store.Expire(byTheModel(w.t.Context()), event.Now()))
}
