package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryOtherStatusIsRetried(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t, "concurrency 8") // retries get half
	app.hold()
	statuses := []int{http.StatusFound, http.StatusBadRequest, http.StatusGone, http.StatusInternalServerError}
	events := unrelatedEvents(len(statuses))
	s.accept(events...)

	first := map[string]*delivery{}
	for i, d := range app.expectAll(events...) {
		first[d.id] = d
		d.answer(statuses[i])
	}

	for _, d := range app.expectAll(events...) {
		assert.Equal(t, "2", d.Header.Get("Postern-Attempt"))
		assert.Equal(t, first[d.id].Header.Get("Postern-Received-At"), d.Header.Get("Postern-Received-At"))
		assert.Greater(t, d.at.Sub(first[d.id].at), 400*time.Millisecond, "about a second, less jitter")
		d.finish()

		failure := s.logged(match{"msg": "delivery failed", "endpoint": "stripe", "event_id": d.id, "attempt": "1"})
		assert.NotEmpty(t, failure.Field("next_retry"))
		s.logged(match{"msg": "event delivered", "event_id": d.id})
	}
	assert.Empty(t, s.Log.Find(match{"msg": "app is unreachable"}), "an app that answers is not down")
}

func TestRetryAfterIsHonoured(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	app.hold()
	e := newEvent("evt_1")
	s.accept(e)

	first := app.expect(e)
	first.answerWith(reply{status: http.StatusTooManyRequests, header: http.Header{"Retry-After": {"3"}}})

	second := app.expect(e)
	assert.GreaterOrEqual(t, second.at.Sub(first.at), 3*time.Second)
	assert.NotEqual(
		t,
		first.Header.Get(signatureHeader),
		second.Header.Get(signatureHeader),
		"each attempt is signed again",
	)
}

func TestSuccessNamesTheStatusesThatCount(t *testing.T) {
	t.Parallel()
	// WooCommerce answers 204 to a bad signature.
	s, app := startQueue(t, "success 200 409")
	app.hold()
	e := newEvent("evt_1")
	s.accept(e)

	app.expect(e).answer(http.StatusNoContent)
	app.expect(e).answer(http.StatusConflict)

	s.logged(match{"msg": "event delivered", "event_id": e.id})
}

func TestTimeoutEndsAnAttempt(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t, "timeout 500ms")
	app.hold()
	e := newEvent("evt_1")
	s.accept(e)

	receive(t, app.expect(e).Context().Done(), "Postern to hang up")

	s.logged(match{"msg": "delivery failed", "event_id": e.id, "attempt": "1"})
	assert.Equal(t, "2", app.expect(e).Header.Get("Postern-Attempt"))
}

func TestTargetThatWritesNoSuccessHasNotDelivered(t *testing.T) {
	t.Parallel()
	for name, directive := range map[string]string{
		"no route matches": `respond /elsewhere "ok"`,
		"an error":         "error 500",
		"an abort":         "abort",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := startApp(t)
			s := startServer(t, endpoint(block("deliver", directive)))
			e := newEvent("evt_1")

			s.accept(e)
			s.logged(match{"msg": "delivery failed", "event_id": e.id})

			s.reload(endpoint(app.target()))
			app.expect(e)
		})
	}
}

func TestDeadEventIsRevivedByAResend(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t, "retry_for 2s")
	app.answerAll(http.StatusInternalServerError)
	e := newEvent("evt_1")

	s.accept(e)
	s.logged(match{"msg": "event is dead", "level": "error", "endpoint": "stripe", "event_id": e.id})
	attempts := len(app.arrivals)
	require.GreaterOrEqual(t, attempts, 2)
	for i := range attempts {
		assert.Equal(t, fmt.Sprint(i+1), app.expect(e).Header.Get("Postern-Attempt"))
	}
	app.answerAll(http.StatusOK)
	s.expectNothingMore(app)

	s.accept(e)
	app.expect(e)
	s.logged(match{"msg": "event delivered", "event_id": e.id})
	s.expect(duplicate, e.request())
}

func TestOutageSpendsNoRetryTimeAndDrainsOldestFirst(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := startServer(t, endpoint(app.target(), "retry_for 1s", "concurrency 1"))
	events := unrelatedEvents(5)
	s.accept(events...)
	s.logged(match{"msg": "app is unreachable", "endpoint": "stripe"})

	time.Sleep(2 * time.Second) // the point is an outage longer than retry_for
	app.start()

	for _, e := range events {
		app.expect(e)
	}
	s.logged(match{"msg": "app is reachable again", "endpoint": "stripe"})
	assert.Empty(t, s.Log.Find(match{"msg": "event is dead"}))
}
