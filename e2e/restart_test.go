package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v87/webhook"
)

// acceptExpired sends events under signatures that an app would already refuse,
// as if they had waited ten minutes. The endpoint needs a tolerance to match.
func acceptExpired(t *testing.T, s *server, events ...event) {
	t.Helper()
	for _, e := range events {
		r := e.request().signedAt(time.Now().Add(-10*time.Minute), mainSecret)
		require.ErrorIs(
			t,
			webhook.ValidatePayload(r.body, r.header.Get(signatureHeader), mainSecret.value()),
			webhook.ErrTooOld,
		)
		s.expect(accepted, r)
	}
}

func TestAcknowledgedEventsSurviveAKill(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := startServer(t, endpoint(app.target(), "tolerance 1h"))
	events := unrelatedEvents(20)
	acceptExpired(t, s, events...)

	s.Kill()
	app.start()
	s.restart()

	app.expectAll(events...)
	s.expect(duplicate, events[0].request())
}

func TestAttemptCutShortByAKillIsRepeatedUnderTheSameID(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	app.hold()
	e := newEvent("evt_1")
	s.accept(e)
	app.expect(e)

	s.Kill()
	s.restart()

	assert.Equal(t, e.id, app.expect(e).Header.Get("Postern-Event-Id"))
}

func TestDeliveredEventIsNotRepeatedAfterAKill(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	e := newEvent("evt_1")
	s.accept(e)
	app.expect(e)
	s.logged(match{"msg": "event delivered", "event_id": e.id})

	s.Kill()
	s.restart()

	s.expect(duplicate, e.request())
	s.expectNothingMore(app)
}

func TestGracefulStopLetsAnAttemptFinish(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	app.hold()
	working, waiting := newEvent("evt_working"), newEvent("evt_waiting")
	s.accept(working, waiting)
	d := app.expect(working)

	ctx, stopped := newTimeoutContext(t), make(chan error, 1)
	go func() { stopped <- s.Stop(ctx) }()
	s.logged(match{"msg": "shutting down apps, then terminating"})
	select {
	case <-d.Context().Done():
		t.Fatal("the stop cut the attempt short")
	case <-time.After(time.Second): // ample for a stop that does not wait
	}
	app.answerAll(http.StatusOK)
	d.finish()
	require.NoError(t, receive(t, stopped, "the server to exit"))

	s.restart()
	app.expect(waiting)
	s.expectNothingMore(app)
}
