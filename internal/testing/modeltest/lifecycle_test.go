package modeltest

import (
	"testing/synctest"
	"time"
)

func (w *world) passTime() {
	duration := upTo(w.dice, pick(w.dice, []time.Duration{time.Second, time.Second, 2 * timeout, 2 * retryFor}))
	w.notef("let %s pass", duration)
	time.Sleep(duration)
}

func (w *world) changeMood() { w.setMood(pick(w.dice, w.apps), pick(w.dice, moods)) }

func (w *world) setMood(a *app, m mood) {
	w.notef("%s now %q", a.name, m)
	a.setMood(m)
}

// holdGracePeriod is how long a held delivery may block its partition on a shared store.
const holdGracePeriod = 10 * time.Minute

// drain shows that no delivery is stalled: with healthy apps, and no reload or restart to wake the queues, all that
// can go out ends delivered or dead. It leaves those behind a held one on a shared store to drainBehindHeld.
func (w *world) drain() {
	isShared := w.process.Store.IsShared()
	for _, a := range w.apps {
		w.setMood(a, healthy)
	}
	w.waitUntilNone(5*time.Minute, 2*time.Second, func(d *delivery) bool {
		return w.model.deliverable(d) && (!isShared || !w.model.isBehindHeld(d))
	})
}

// drainBehindHeld follows drain. It allows one grace period, however many held deliveries a partition has.
func (w *world) drainBehindHeld() {
	w.waitUntilNone(holdGracePeriod+time.Minute, time.Minute, w.model.deliverable)
}

func (w *world) waitUntilNone(waitTimeout, auditInterval time.Duration, isWaiting func(*delivery) bool) {
	for began := time.Now(); ; time.Sleep(auditInterval) {
		w.audit()
		waiting := w.chooseEvent(func(e *modelEvent) bool { return e.has(isWaiting) })
		if waiting == nil {
			return
		}
		if time.Since(began) > waitTimeout {
			w.failf("%s still waits after %s of healthy apps", waiting.id, waitTimeout)
		}
	}
}

// someOf returns up to count secrets in a random order.
func (w *world) someOf(all []secret, count int) (some []secret) {
	for _, i := range w.dice.Perm(len(all))[:min(count, len(all))] {
		some = append(some, all[i])
	}
	return some
}

func (w *world) randomConfig() config {
	c := config{
		absent:      w.dice.IntN(6) == 0,
		noAnalytics: w.dice.IntN(5) == 0,
		concurrency: 1 + w.dice.IntN(4),
		interval:    pick(w.dice, []time.Duration{0, 0, 0, 200 * time.Millisecond}),
		secrets:     w.model.config.secrets,
	}
	if c.secrets == nil || w.dice.IntN(3) > 0 {
		c.secrets = pick(w.dice, [][]secret{
			w.someOf(secrets, 1+w.dice.IntN(4)), w.someOf(secrets, 3), w.someOf(secrets[3:], 1),
		})
	}
	return c
}

func (w *world) reload() { w.load(w.randomConfig()) }

func (w *world) load(c config) {
	w.notef("load %+v", c)
	w.tell(func(m *model) { m.load(c) })
	w.process.load(c)
}

// failReload starts a config that Caddy then gives up on. It must change nothing.
func (w *world) failReload() {
	w.notef("fail a reload")
	failed, _ := w.process.prepare(w.randomConfig())
	w.process.Start(failed)
	synctest.Wait()
	w.process.Stop(failed)
}

func (w *world) restart() {
	w.notef("restart")
	w.close()
	w.start()
}

// crash needs no word to the model: a call that is cut short never reports a
// success, so its event stays pending, and only such an event may come again.
func (w *world) crash() {
	w.notef("crash")
	crashed := w.process
	w.process = nil
	crashed.crash(w.data)
	w.start()
}

func (w *world) start() {
	w.process = startProcess(w.t, w.data, w.apps)
	w.tell(func(*model) { w.store = w.process.Store })
	w.process.load(w.model.config)
}
