package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	checkoutCompleted = "checkout.session.completed"
	defaultWait       = 3 * time.Second

	// longWait outlasts waitTimeout, so a sender that waited it out would fail.
	longWait = "wait 30s " + checkoutCompleted
)

func TestAnswerComesBeforeASlowAppFinishes(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t, longWait)
	app.hold()
	e := newEvent("evt_1")

	s.accept(e)

	app.expect(e).finish()
	s.logged(match{"msg": "event delivered", "event_id": e.id})
}

func TestCheckoutWaitsThreeSecondsByDefault(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	app.hold()
	e := newEvent("evt_1").ofType(checkoutCompleted)

	sent := time.Now()
	s.accept(e)

	assert.WithinRange(t, time.Now(), sent.Add(defaultWait), sent.Add(defaultWait+900*time.Millisecond))
	app.expect(e).finish()
	s.logged(match{"msg": "event delivered", "event_id": e.id})
}

func TestWaitEndsWithTheFirstAttempt(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t, longWait)
	app.hold()

	// The event is stored, so even a failed attempt ends in a 200.
	for _, status := range []int{http.StatusOK, http.StatusInternalServerError} {
		e := newEvent("evt_" + http.StatusText(status)).ofType(checkoutCompleted)
		answered := s.sendAsync(e.request())
		d := app.expect(e)
		s.expect("405 method_not_allowed", get(hookPath)) // time for an early answer to arrive
		require.Empty(t, answered, "the sender was answered before the app")

		d.answer(status)
		assert.Equal(t, accepted, receive(t, answered, "the answer").outcome())
	}
}

func TestNoWaitDuringAnOutage(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := startServer(t, endpoint(app.target(), longWait))
	first, checkout := newEvent("evt_1"), newEvent("evt_2").ofType(checkoutCompleted)
	s.accept(first)
	s.logged(match{"msg": "app is unreachable"})

	s.accept(checkout)

	app.start()
	app.expectAll(first, checkout)
}

func TestWaitZeroTurnsTheWaitOff(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t, "wait 0")
	app.hold()

	sent := time.Now()
	s.accept(newEvent("evt_1").ofType(checkoutCompleted))

	assert.Less(t, time.Since(sent), defaultWait)
}
