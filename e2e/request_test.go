package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// eachMode runs a test against each way that an event can reach the app.
func eachMode(t *testing.T, test func(t *testing.T, s *server, app *app)) {
	t.Helper()
	for name, site := range map[string]func(*app) string{
		"queued":             func(app *app) string { return endpoint(app.target()) },
		"inline to a target": func(app *app) string { return endpoint(app.target(), "inline") },
		"middleware":         func(app *app) string { return lines(endpoint(), app.proxy()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := startApp(t)
			test(t, startServer(t, site(app)), app)
		})
	}
}

func TestAppSeesTheOriginalRequest(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, s *server, app *app) {
		e := newEvent("evt_1")
		r := e.request().at("/hook?wc-api=wc_stripe&odd=a%2Fb+c").withHeader("User-Agent", "Stripe/1.0")
		r.header["X-Repeated"] = []string{"one", "two"}
		r.host, r.chunked = "shop.example.com", true

		require.Equal(t, http.StatusOK, s.send(r).code)

		d := app.expect(e)
		assert.Equal(t, http.MethodPost, d.Method)
		assert.Equal(t, r.host, d.Host)
		assert.Equal(t, r.path, d.RequestURI)
		assert.EqualValues(t, len(r.body), d.ContentLength)
		assert.Subset(t, d.Header, http.Header{
			"Content-Type":       r.header["Content-Type"],
			"User-Agent":         {"Stripe/1.0"},
			"X-Repeated":         {"one", "two"},
			"X-Forwarded-For":    {"127.0.0.1"},
			"X-Forwarded-Host":   {r.host},
			"X-Forwarded-Proto":  {"http"},
			"Postern-Event-Id":   {e.id},
			"Postern-Event-Type": {e.kind},
			"Postern-Endpoint":   {"stripe"},
			"Postern-Attempt":    {"1"},
		})
		received, err := time.Parse(time.RFC3339, d.Header.Get("Postern-Received-At"))
		require.NoError(t, err)
		assert.WithinDuration(t, d.at, received, waitTimeout)
	})
}

func TestSenderCannotForgeOrStripPosternHeaders(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, s *server, app *app) {
		e := newEvent("evt_1")
		r := e.request().
			withHeader("Postern-Event-Id", "evt_forged").
			withHeader("Postern-Trusted", "yes").
			withHeader("X-Forwarded-For", "192.0.2.7").
			withHeader("Connection", "Postern-Event-Id, Stripe-Signature")

		require.Equal(t, http.StatusOK, s.send(r).code)

		d := app.expect(e)
		assert.Equal(t, []string{e.id}, d.Header.Values("Postern-Event-Id"))
		assert.NotContains(t, d.Header, "Postern-Trusted")
		assert.Equal(t, "127.0.0.1", d.Header.Get("X-Forwarded-For"))
	})
}

func TestPlaceholdersInASendersTextStayText(t *testing.T) {
	t.Parallel()
	const placeholder = "{env." + string(otherSecret) + "}"
	eachMode(t, func(t *testing.T, s *server, app *app) {
		e := newEvent("evt_" + placeholder).ofType(placeholder)
		e.description = placeholder
		r := e.request().at("/hook?note="+placeholder).withHeader("X-Note", placeholder)

		require.Equal(t, http.StatusOK, s.send(r).code)

		d := app.expect(e)
		assert.Equal(t, placeholder, d.URL.Query().Get("note"))
		assert.Equal(t, placeholder, d.Header.Get("X-Note"))
		assert.Equal(t, e.id, d.Header.Get("Postern-Event-Id"))
		assert.Equal(t, e.kind, d.Header.Get("Postern-Event-Type"))
	})
}

func TestDeliveryRunsOnlyItsOwnTarget(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	s := startServer(t,
		"request_header X-From-Site yes",
		"rewrite * /elsewhere",
		endpoint(block("deliver", "request_header X-From-Target yes", "rewrite * /internal", app.proxy())))
	e := newEvent("evt_1")

	s.accept(e)

	d := app.expect(e)
	assert.Equal(t, "/internal", d.URL.Path)
	assert.Contains(t, d.Header, "X-From-Target")
	assert.NotContains(t, d.Header, "X-From-Site")
}
