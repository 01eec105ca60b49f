package e2e

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// inlineSites are the two configs under which the sender waits for the app.
var inlineSites = map[string]func(*app) string{
	"with a target":    func(app *app) string { return endpoint(app.target(), "inline") },
	"without a target": func(app *app) string { return lines(endpoint(), app.proxy()) },
}

func eachInlineMode(t *testing.T, test func(t *testing.T, s *server, app *app)) {
	t.Helper()
	for name, site := range inlineSites {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := startApp(t)
			test(t, startServer(t, site(app)), app)
		})
	}
}

func TestInlineRelaysTheAnswerAndRemembersOnlySuccess(t *testing.T) {
	t.Parallel()
	eachInlineMode(t, func(t *testing.T, s *server, app *app) {
		app.hold()
		e := newEvent("evt_1")

		for _, status := range []int{http.StatusInternalServerError, http.StatusForbidden, http.StatusCreated} {
			answered := s.sendAsync(e.request())
			app.expect(
				e,
			).answerWith(
				reply{status: status, header: http.Header{"X-App": {"yes"}}, body: "its own words"},
			)

			a := receive(t, answered, "the relayed answer")
			assert.Equal(t, status, a.code)
			assert.Equal(t, "its own words", a.body)
			assert.Equal(t, "yes", a.header.Get("X-App"))
		}

		s.expect(duplicate, e.request())
		assert.Empty(t, app.arrivals)
	})
}

func TestInlineCopyInFlightIsAskedToRetry(t *testing.T) {
	t.Parallel()
	eachInlineMode(t, func(t *testing.T, s *server, app *app) {
		app.hold()
		e := newEvent("evt_1")
		answered := s.sendAsync(e.request())
		d := app.expect(e)

		assert.NotEmpty(t, s.expect(inFlight, e.request()).header.Get("Retry-After"))

		d.finish()
		assert.Equal(t, fromApp, receive(t, answered, "the first copy's answer").outcome())
		assert.Empty(t, app.arrivals)
	})
}

func TestInlineAttemptOutlivesTheSender(t *testing.T) {
	t.Parallel()
	eachInlineMode(t, func(t *testing.T, s *server, app *app) {
		app.hold()
		e := newEvent("evt_1")
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		answered := make(chan answer, 1)
		go func() { answered <- s.sendUntil(ctx, e.request()) }()
		d := app.expect(e)

		hangUp()
		require.ErrorIs(t, receive(t, answered, "the sender to hang up").err, context.Canceled)
		s.expect(inFlight, e.request())
		require.NoError(t, d.Context().Err(), "the app's request was cancelled")
		d.finish()

		// Nobody hears that answer, so ask again as the provider would.
		var outcome string
		require.Eventually(t, func() bool {
			outcome = s.send(e.request()).outcome()
			return outcome != inFlight
		}, waitTimeout, 10*time.Millisecond)
		assert.Equal(t, duplicate, outcome)
	})
}

func TestInlineFailureIsA502ThatHandleErrorsCannotMask(t *testing.T) {
	t.Parallel()
	for name, site := range inlineSites {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := newApp(t)
			s := startServer(t, site(app), block("handle_errors", `respond "all is well" 200`))
			e := newEvent("evt_1")

			s.expect("502 app_failed", e.request())

			app.start()
			s.expect(fromApp, e.request())
			app.expect(e)
		})
	}
}

func TestInlineUnhandledRequestIsA502(t *testing.T) {
	t.Parallel()
	for name, site := range map[string]string{
		"with a target":    endpoint("inline", block("deliver", `respond /elsewhere "ok"`)),
		"without a target": endpoint(),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startServer(t, site)
			r := newEvent("evt_1").request()

			s.expect("502 app_failed", r)
			s.expect("502 app_failed", r) // and so was not remembered
		})
	}
}

func TestInlineTypesLeaveTheRestQueued(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t, "inline invoice.created")
	inline, queued := newEvent("evt_inline").ofType("invoice.created"), newEvent("evt_queued").ofType("invoice.paid")

	s.expect(fromApp, inline.request())
	s.expect(accepted, queued.request())

	app.expect(inline)
	app.expect(queued)
}

func TestIssuingAuthorizationAlwaysGetsTheAppsDecision(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	app.hold()
	e := newEvent("evt_1").ofType("issuing_authorization.request")

	for _, decision := range []string{`{"approved":true}`, `{"approved":false}`} {
		answered := s.sendAsync(e.request())
		app.expect(e).answerWith(reply{
			status: http.StatusOK, header: http.Header{"Stripe-Version": {e.apiVersion}}, body: decision,
		})

		a := receive(t, answered, "the decision")
		assert.Equal(t, "200 "+decision, a.outcome())
		assert.Equal(t, e.apiVersion, a.header.Get("Stripe-Version"))
	}
}
