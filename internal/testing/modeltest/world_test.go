package modeltest

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// A world is one run. Each step begins when nothing moves, and tells the model
// before the product, so the model is ready for whatever the step sets off.
type world struct {
	*journal
	dice    *rand.Rand
	model   *model
	apps    []*app
	data    data
	process *process
	// store is the latest process's. The model's lock guards it.
	store store.Store
}

func newWorld(t *testing.T, seed uint64, stored data) *world {
	w := &world{journal: &journal{t: t, began: time.Now()}, dice: rand.New(rand.NewPCG(seed, 0))}
	w.model = &model{
		journal: w.journal, latest: map[string]*modelEvent{}, entered: map[secret]int{},
		paused: map[string]bool{}, failures: map[partition][]*call{},
	}
	w.model.hasDied = func(d *delivery) bool {
		filter := store.Filter{ID: d.id, Target: d.target, State: event.Dead}
		dead, _ := w.store.List(t.Context(), filter, 1) // an error fails the check
		return len(dead) > 0
	}
	for i, name := range targets {
		random := rand.New(rand.NewPCG(seed, uint64(i+1)))
		w.apps = append(w.apps, &app{model: w.model, name: name, mood: healthy, dice: random})
	}
	w.data, w.process = stored, startProcess(t, stored, w.apps)
	w.store = w.process.Store
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("to run it again: -seed %d -seeds 1 -steps %d\n%s", seed, *steps, w.journal)
		}
	})
	return w
}

// close must come before the test's cleanups, which remove the store's files.
func (w *world) close() {
	if p := w.process; p != nil {
		w.process = nil
		p.stop()
	}
}

// tell runs use on the model.
func (w *world) tell(use func(*model)) {
	w.model.Lock()
	defer w.model.Unlock()
	use(w.model)
}

// chooseEvent returns nil if none is wanted. It favours recent ones, which are still on the move.
func (w *world) chooseEvent(wanted func(*modelEvent) bool) *modelEvent {
	w.model.Lock()
	defer w.model.Unlock()
	events := slices.DeleteFunc(slices.Clone(w.model.events), func(e *modelEvent) bool { return !wanted(e) })
	if len(events) == 0 {
		return nil
	}
	if w.dice.IntN(2) == 0 {
		events = events[max(0, len(events)-4):]
	}
	return pick(w.dice, events)
}

var stepTable = []struct {
	weight int
	take   func(*world)
	// isRequest marks a step that needs the endpoint to be in the config.
	isRequest bool
}{
	{24, (*world).sendNew, true},
	{10, (*world).sendCopy, true},
	{6, (*world).sendTwin, true},
	{5, (*world).sendForged, true},
	{4, (*world).sendNewInline, true},
	{18, (*world).passTime, false},
	{12, (*world).changeMood, false},
	{6, (*world).reload, false},
	{1, (*world).failReload, false},
	{1, (*world).restart, false},
	{2, (*world).crash, false},
	{3, (*world).pauseOrResume, true},
	{5, (*world).replay, false},
	{1, (*world).replayDead, false},
	{2, (*world).discard, false},
	{3, (*world).expire, false},
	{2, (*world).drain, false},
}

func (w *world) randomStep() {
	var choices []func(*world)
	for _, step := range stepTable {
		take := step.take
		if step.isRequest && w.model.config.absent {
			take = pick(w.dice, []func(*world){(*world).reload, (*world).passTime})
		}
		choices = append(choices, slices.Repeat([]func(*world){take}, step.weight)...)
	}
	pick(w.dice, choices)(w)
}

// finish removes every obstacle, after which nothing may be left waiting.
func (w *world) finish() {
	w.drain()
	w.drainBehindHeld()
	w.load(config{concurrency: 4, secrets: secrets})
	w.audit()
	w.setPaused("", false)
	w.drain()
	isPending := func(d *delivery) bool { return d.state == event.Pending }
	if e := w.chooseEvent(func(e *modelEvent) bool { return e.has(isPending) }); e != nil {
		w.failf("%s is still pending", e.id)
	}
}

func pick[T any](dice *rand.Rand, among []T) T { return among[dice.IntN(len(among))] }

// upTo returns whole milliseconds, above zero and under limit.
func upTo(dice *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(1+dice.Int64N(limit.Milliseconds()-1)) * time.Millisecond
}
