package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tokenSenders put the secret outside the headers. Each request has <token> where it goes.
var tokenSenders = []struct {
	name, provider, option string
	request                request
}{
	{"figma", "figma", "", postJSON(`{"passcode":"<token>","text":"` + payloadMark + `"}`).at("/figma")},
	{
		"graph",
		"microsoft-graph",
		"",
		postJSON(`{"value":[{"clientState":"<token>"},{"clientState":"<token>"}]}`).at("/graph"),
	},
	{"form", "custom", "token form:key", postForm("a=1&key=<token>").at("/form")},
	{"docker-hub", "custom", "token query:key", postJSON(`{"push_data":{}}`).at("/docker-hub?z=1&key=<token>&a=b%20c")},
	{"grid", "azure-event-grid", "token_query key", postJSON(`[{"id":"1"}]`).at("/grid?key=<token>")},
}

func withToken(r request, token string) request {
	r.path, r.body = strings.ReplaceAll(
		r.path,
		"<token>",
		token,
	), []byte(
		strings.ReplaceAll(string(r.body), "<token>", token),
	)
	return r
}

func tokenEndpoints(options ...string) (directives []string) {
	for _, sender := range tokenSenders {
		directives = append(
			directives,
			block("postern /"+sender.name+" "+sender.provider, "name "+sender.name, sender.option, lines(options...)),
		)
	}
	return directives
}

// expectTokens requires that each sender's event arrives as it would have been sent with this secret.
func expectTokens(t *testing.T, app *app, s secret) {
	t.Helper()
	arrived := map[string]*delivery{}
	for range tokenSenders {
		d := app.next()
		arrived[d.Header.Get("Postern-Endpoint")] = d
	}
	for _, sender := range tokenSenders {
		expected := withToken(sender.request, s.value())
		require.Contains(t, arrived, sender.name)
		assert.Equal(t, expected.path, arrived[sender.name].RequestURI)
		assert.Equal(t, string(expected.body), string(arrived[sender.name].body))
	}
}

// The server's log, which has the access log in it, is searched for secrets when the test ends.
func TestTokensInABodyOrQueryReachTheAppButNeitherStoreNorLog(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := startServer(t, append(tokenEndpoints(mainSecret.option(), app.target()), "log")...)
	for _, sender := range tokenSenders {
		s.expect("401 signature_mismatch", withToken(sender.request, otherSecret.value()))
		r := withToken(sender.request, mainSecret.value())
		s.expect(accepted, r.withHeader("X-Original-Uri", r.path))
	}
	s.expect("401 missing_header", postJSON("{}").at("/docker-hub"))
	s.expect("401 signature_mismatch", postJSON("{}").at("/docker-hub?key="+mainSecret.value()+";%"))
	s.stop()

	assert.Contains(t, s.Log.String(), "/docker-hub?z=1&key=REDACTED&a=b%20c")
	require.NotEmpty(t, filesContaining(t, s.DataDir(), payloadMark), "the search must be able to see the events")
	assert.Empty(t, filesContaining(t, s.DataDir(), secretMark))
	app.start()
	s.restart()
	expectTokens(t, app, mainSecret)
}

func TestAWaitingEventGetsTheTokenThatReplacedItsOwn(t *testing.T) {
	t.Parallel()
	app := newApp(t)
	s := startServer(t, tokenEndpoints(mainSecret.option()+" live", thirdSecret.option()+" test", app.target())...)
	for _, sender := range tokenSenders {
		s.expect(accepted, withToken(sender.request, mainSecret.value()))
	}
	s.stop()

	app.start()
	s.start(tokenEndpoints(thirdSecret.option()+" test", otherSecret.option()+" live", app.target())...)
	expectTokens(t, app, otherSecret)
}

func TestATargetsOwnSecretReplacesTheProvidersOrIsRefused(t *testing.T) {
	t.Parallel()
	app, signWith := startApp(t), "sign_with {env."+string(otherSecret)+"}"
	s := startServer(t,
		block("postern /figma figma", mainSecret.option(), signWith, app.target()),
		block("postern /vonage vonage", mainSecret.option(), signWith, app.target()))

	figma := tokenSenders[0].request
	s.expect(accepted, withToken(figma, mainSecret.value()))
	app.expectBody(withToken(figma, otherSecret.value()))

	s.expect(accepted, postJSON("{}").at("/vonage").withHeader("Authorization", "Bearer "+jwtFor("{}", "payload_hash")))
	assert.Contains(
		t,
		claimsUnder(t, otherSecret, strings.TrimPrefix(app.next().Header.Get("Authorization"), "Bearer ")),
		`"sub":"kept"`,
	)

	require.ErrorContains(
		t,
		s.validate(block("postern /hook custom", "token query:key", mainSecret.option(), signWith, app.target())),
		"sign_with",
	)
}

func TestAsanasSecretIsEchoedAndShownButNotLogged(t *testing.T) {
	t.Parallel()
	const offered = secretMark + "FromAsana"
	app := startApp(t)
	s := startServer(t, providerEndpoint(t, "asana", mainSecret.value(), app.target()), "log")

	a := s.expect(
		"200 ",
		request{method: http.MethodPost, path: hookPath, header: http.Header{"X-Hook-Secret": {offered}}},
	)

	assert.Equal(t, offered, a.header.Get("X-Hook-Secret"))
	s.logged(match{"msg": "handled request"})
	assert.Contains(t, s.postern("status"), offered)
	s.expect("401 signature_mismatch", postJSON("{}").withHeader("X-Hook-Signature", hexMACBy(offered, "{}")))
	s.expectNoEvents(app)
}
