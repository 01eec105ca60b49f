package modeltest

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/caddy-postern/postern/internal/event"
)

// newChange comes from few enough values that changes also repeat by chance.
func (w *world) newChange(kind string) change {
	customer := w.dice.IntN(5)
	return change{kind, fmt.Sprint("cus_", customer), fmt.Sprintf("ch_%d_%d", customer, w.dice.IntN(2)), w.dice.IntN(4)}
}

func (w *world) invent(c change, created time.Time) *modelEvent {
	e := &modelEvent{payload: payload{
		change: c, id: fmt.Sprint("evt_", len(w.model.events)+1), created: created.Truncate(time.Second),
		poison: w.dice.IntN(12) == 0,
	}}
	w.tell(func(m *model) { m.events = append(m.events, e) })
	return e
}

func (w *world) sendNew() {
	for range pick(w.dice, []int{1, 1, 1, 4}) {
		kind := pick(w.dice, []string{
			queuedType, queuedType, queuedType, queuedType, queuedType, awaitedType, unwantedType,
		})
		w.send(w.invent(w.newChange(kind), time.Now()))
		w.audit()
	}
}

func (w *world) sendNewInline() {
	c := w.newChange(inlineType)
	c.object = fmt.Sprint("in_", len(w.model.events))
	w.send(w.invent(c, time.Now()))
}

// sendCopy also gives a first genuine sending to events that were refused or forgotten.
func (w *world) sendCopy() {
	onlyStranded := w.dice.IntN(3) == 0
	// An inline event that was replayed into the queue is beyond the model.
	if e := w.chooseEvent(func(e *modelEvent) bool {
		return (e.stranded() || !onlyStranded) && (e.kind != inlineType || !e.has((*delivery).owed))
	}); e != nil {
		w.send(e)
	}
}

// sendTwin reports a change again, on either side of the minute that makes it a twin.
func (w *world) sendTwin() {
	if e := w.chooseEvent(func(e *modelEvent) bool { return e.kind != inlineType }); e != nil {
		offset := pick(w.dice, []time.Duration{0, time.Second, -time.Minute, time.Minute, time.Minute + time.Second})
		w.send(w.invent(e.change, e.created.Add(offset)))
	}
}

// send makes a genuine request, at times as several copies at once.
func (w *world) send(e *modelEvent) {
	signers := w.someOf(w.model.config.secrets, 1+w.dice.IntN(2))
	post := func() answer { return w.process.post(e.body(), signatureHeader(e.body(), time.Now(), signers...)) }
	copies := pick(w.dice, []int{1, 1, 1, 3})
	w.notef("send %s %v created at %s, under %v, %d at once", e.id, e.change, e.created.Sub(w.began), signers, copies)

	expected, got := map[answer]int{}, map[answer]int{}
	w.tell(func(m *model) {
		if e.kind == inlineType && !e.stored {
			m.inline, e.verifiedBy = e, signers
			return
		}
		for range copies {
			expected[answer{http.StatusOK, m.arrive(e, signers)}]++
		}
	})
	if len(expected) == 0 {
		w.relay(e, post)
		return
	}
	answers := make(chan answer, copies)
	for range copies {
		go func() { answers <- post() }()
	}
	for range copies {
		got[<-answers]++
	}
	if !maps.Equal(got, expected) {
		w.failf("%s was answered %v, and not %v", e.id, got, expected)
	}
}

// relay sends an event that must go to the app inline, and a copy while it is there.
func (w *world) relay(e *modelEvent, post func() answer) {
	answers := make(chan answer, 1)
	go func() { answers <- post() }()
	synctest.Wait()
	if len(answers) == 0 {
		if got := post(); got != (answer{http.StatusServiceUnavailable, "in_flight"}) {
			w.failf("a copy of %s was answered %v while the first was with the app", e.id, got)
		}
	}
	got := <-answers
	w.tell(func(m *model) {
		m.inline = nil
		if e.stored {
			e.deliveries[event.DefaultTarget].finish(event.Delivered)
		} else if got.status < http.StatusMultipleChoices {
			w.failf("%s was answered %v, and the app did not take it", e.id, got)
		}
	})
}

// sendForged uses the ID of a real event, past or to come, which it must not disturb.
func (w *world) sendForged() {
	e := w.chooseEvent(func(*modelEvent) bool { return true })
	if e == nil || w.dice.IntN(2) == 0 {
		e = w.invent(w.newChange(queuedType), time.Now())
	}
	configured := w.model.config.secrets
	removed := slices.DeleteFunc(slices.Clone(secrets), func(s secret) bool { return slices.Contains(configured, s) })
	body, now, right := e.body(), time.Now(), pick(w.dice, configured)
	const tooFar = 5*time.Minute + time.Second
	type forgery struct{ body, signature, reason string }
	forged := pick(w.dice, []forgery{
		{body, "", "missing_header"},
		{body, signatureHeader(body, now), "malformed_header"},
		{body, signatureHeader(body, now, append(removed, secret{value: "whsec_guess"})...), "signature_mismatch"},
		{strings.Replace(body, `"amount":`, `"amount":9`, 1), signatureHeader(body, now, right), "signature_mismatch"},
		{body, signatureHeader(body, now) + "," + right.sign(body, now.Add(-tooFar)), "signature_mismatch"},
		{body, signatureHeader(body, now.Add(-tooFar), right), "stale_timestamp"},
		{body, signatureHeader(body, now.Add(tooFar), right), "stale_timestamp"},
	})
	w.notef("forge %s, for %s", e.id, forged.reason)
	if got := w.process.post(forged.body, forged.signature); got != (answer{http.StatusUnauthorized, forged.reason}) {
		w.failf("a forgery of %s was answered %v", e.id, got)
	}
}
