package e2e

import (
	"bytes"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestObservePassesEveryRequestOnAsItCame(t *testing.T) {
	t.Parallel()
	for name, site := range map[string]func(*app, string) []string{
		"with a target": func(a *app, option string) []string { return []string{endpoint(option, a.target(), "max_body 4KiB")} },
		"inline":        func(a *app, option string) []string { return []string{endpoint(option, "max_body 4KiB"), a.proxy()} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := startApp(t)
			s := startServer(t, site(app, "observe")...)
			taken, failed := newEvent("evt_taken"), newEvent("evt_failed")
			large := signedRequest(bytes.Repeat([]byte("x"), 100_000))
			large.chunked = true
			for _, r := range []request{
				taken.request().signedAt(time.Now().Add(-time.Minute), mainSecret), taken.request(), taken.request().signedBy(otherSecret), large,
				taken.request().signedAt(time.Now().Add(-time.Hour), mainSecret), taken.request().unsigned().at(hookPath + "/?a=b"), get(hookPath),
			} {
				s.expect(fromApp, r.withHeader("Postern-Event-Id", "forged"))
				d := app.next()
				assert.Equal(
					t,
					[]string{r.method, r.path, string(r.body)},
					[]string{d.Method, d.RequestURI, string(d.body)},
				)
				assert.Equal(t, r.header[signatureHeader], d.Header[signatureHeader])
				assert.Empty(t, d.Header.Get("Postern-Event-Id"))
			}
			app.answerAll(http.StatusConflict)
			s.expect("409 "+appBody, failed.request())
			app.next()
			app.answerAll(http.StatusOK)

			assert.Regexp(
				t,
				`OBSERVING, not enforcing(?s:.*)would pass, last hour +3\n +would refuse, last hour .*1 signature_mismatch, 1 stale_timestamp`,
				s.postern("status"),
			)
			assert.Contains(t, s.postern("refused"), "signature_mismatch (only observed)")
			assert.Contains(t, s.posternFails("refused", "--retry").Stdout, "Skipped 5: it was only observed")

			s.reload(site(app, "")...)
			s.awaitListener(get(hookPath))
			s.expect(duplicate, taken.request())
			require.Equal(t, http.StatusOK, s.send(failed.request()).code)
			app.expect(failed)
		})
	}
}

func TestObserveWorksWhileTheStoreIsDown(t *testing.T) {
	t.Parallel()
	s, app := newServer(t), startApp(t)
	s.global = storeAt(writeFile(t, t.TempDir(), "a-file", ""))
	s.start(endpoint("observe", app.target()))
	s.expect(fromApp, newEvent("evt_1").request())
}

func TestRefusedRequestsCanBeRetriedOnceTheSecretIsFixed(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	s := startServer(t, endpointAt(hookPath, app.target(), otherSecret.option()))
	first, second := newEvent("evt_1"), newEvent("evt_2")
	old := s.expect(
		"401 signature_mismatch",
		first.request().signedAt(time.Now().Add(-298*time.Second), mainSecret),
	).reply.RequestID
	s.expect("401 signature_mismatch", second.request())
	s.expect("401 signature_mismatch", newEvent("evt_forged").request().signedBy(thirdSecret))
	mangled := newEvent("evt_3").request().signedBy(otherSecret)
	mangled.body = append(mangled.body, '\n')
	assert.Contains(t, s.postern("refused", s.expect("401 signature_mismatch", mangled).reply.RequestID), "newline")
	assert.Contains(t, s.posternFails("refused", "nonsense").Stderr, "no refusal has the request ID")

	// By now the first is too old to pass, except as of its arrival.
	s.load(endpoint(app.target(), "tolerance 299s"))
	s.waitUntil("its time to go stale", func() bool { return time.Since(first.created) > time.Second })
	assert.Contains(t, s.postern("refused", old), "verifies under the present config")
	assert.Equal(
		t,
		"Admitted: 2 accepted.\nSkipped 2: it is still refused: signature_mismatch.\n",
		s.postern("refused", "--retry"),
	)
	app.expect(first)
	app.expect(second)
	s.posternFails("refused", "--retry")
	s.expectNothingMore(app)
}

func TestAttemptsHaveSpansThatLinkToTheRequestAcrossARestart(t *testing.T) {
	t.Parallel()
	s, app := newServer(t), newApp(t)
	s.Env = append(s.Env, "OTEL_TRACES_EXPORTER=console", "OTEL_BSP_SCHEDULE_DELAY=10")
	s.start("tracing", endpoint(app.target()))
	s.postern("pause", "stripe")
	e := newEvent("evt_1")
	s.accept(e)
	request := s.logged(match{"Name": "handler"})
	assert.Regexp(
		t,
		`postern.outcome.{0,40}accepted.*postern.event.id.{0,40}evt_1.*postern.event.type.{0,40}charge.succeeded`,
		request.Field("Attributes"),
	)

	s.stop()
	app.start()
	s.restart()
	s.postern("resume", "stripe")
	d := app.expect(e)
	type ids struct{ TraceID, SpanID string }
	attempt := s.logged(match{"Name": "postern attempt"})
	assert.Contains(t, attempt.Field("Links"), decodeJSON[ids](t, request.Field("SpanContext")).SpanID)
	assert.Contains(t, d.Header.Get("Traceparent"), decodeJSON[ids](t, attempt.Field("SpanContext")).SpanID)
	assert.Contains(t, attempt.Field("Attributes"), "evt_1")
}
