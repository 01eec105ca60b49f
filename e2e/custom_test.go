package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func customAt(name string, app *app, options ...string) string {
	return block("postern /"+name+" custom", "name "+name, app.target(), lines(options...))
}

func bodyless(method, path string) request {
	return request{method: method, path: path, header: http.Header{}}
}

func TestCustomTakesOtherMethodsAndEmptyBodies(t *testing.T) {
	t.Parallel()
	app, token := startApp(t), lines(mainSecret.option(), "token header:X-Key")
	s := startServer(t,
		customAt("any", app, token, "methods GET PUT", "empty_body", "event_id query:id"),
		customAt("plain", app, token))
	withKey := func(r request) request { return r.withHeader("X-Key", mainSecret.value()) }

	for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodPost} {
		r := bodyless(method, "/any?id="+method)
		s.expect("401 missing_header", r)
		s.expect(accepted, withKey(r))
		d := app.expectBody(r)
		assert.Equal(
			t,
			[]string{method, r.path, method},
			[]string{d.Method, d.RequestURI, d.Header.Get("Postern-Event-Id")},
		)
		s.expect(duplicate, withKey(r))
	}
	s.expect("405 method_not_allowed", withKey(bodyless(http.MethodDelete, "/any")))
	s.expect("405 method_not_allowed", withKey(get("/plain")))
	s.expect("400 missing_body", withKey(bodyless(http.MethodPost, "/plain")))
}

func TestCustomHandshakesAndAFixedReply(t *testing.T) {
	t.Parallel()
	app, signature := startApp(t), lines(mainSecret.option(), "header X-Signature", "event_id json:id")
	s := startServer(t,
		customAt("many", app, signature, "reply 202 `{\"ok\":true,\"text\":\"{env.HOME}\"}`", block(
			"handshake",
			"HEAD",
			"GET",
			"GET query:challenge",
			"OPTIONS",
			"POST json:data.code json:answer",
			"POST header:X-Ping header:X-Pong",
		)),
		customAt("one", app, signature, "handshake GET header:X-Challenge", "reply 204"))

	for _, method := range []string{http.MethodHead, http.MethodGet, http.MethodOptions} {
		s.expect("200 ", bodyless(method, "/many"))
	}
	assert.Equal(
		t,
		"text/plain",
		s.expect("200 <b>{env.HOME}", get("/many?challenge=%3Cb%3E%7Benv.HOME%7D")).header.Get("Content-Type"),
	)
	s.expect(`200 {"answer":"abc"}`, postJSON(`{"data":{"code":"abc"}}`).at("/many"))
	assert.Equal(t, "abc", s.expect("200 ", postJSON("").at("/many").withHeader("X-Ping", "abc")).header.Get("X-Pong"))
	s.expect("200 abc", get("/one").withHeader("X-Challenge", "abc"))
	s.expect("405 method_not_allowed", get("/one"))
	s.expectNoEvents(app)

	// An event is one even if it has what a handshake has.
	const body = `{"id":"1","data":{"code":"abc"}}`
	event := postJSON(body).withHeader("X-Signature", hexMAC(body))
	assert.Equal(
		t,
		"application/json",
		s.expect(`202 {"ok":true,"text":"{env.HOME}"}`, event.at("/many")).header.Get("Content-Type"),
	)
	app.expectBody(event)
	s.expect("204 ", event.at("/one"))
	app.expectBody(event)
}

func TestCustomJWTAndBatch(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "custom", "algorithm jwt-hs256", "header X-Token", "body_claim hash", "issuer acme",
		"batch data.events", "event_id json:id", "event_type json:type", "object_id json:order", "events paid")
	batch := func(members string) request {
		body := `{"data":{"events":[` + members + `]}}`
		return postJSON(body).withHeader("X-Token", jwtFor(body, "hash"))
	}
	both := batch(`{"id":"1","type":"paid","order":"o1"},{"id":"2","type":"other","order":"o2"}`)

	s.expect("401 signature_mismatch", both.withHeader("X-Token", jwtFor("{}", "hash")))
	s.expect(accepted, both)
	assert.Contains(t, claimsUnder(t, mainSecret, app.expectBody(both).Header.Get("X-Token")), `"sub":"kept"`)
	s.expect(duplicate, batch(`{"id":"1","type":"paid"}`))
	s.expect(filtered, batch(`{"id":"3","type":"other"}`))
	assert.Len(t, s.list("--object", "o2").Events, 1)
}

func TestNoSignatureNeedsAListOfAddresses(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	s := startServer(t,
		customAt("near", app, "algorithm none", "allow_ips 127.0.0.1"),
		customAt("far", app, "algorithm none", "allow_ips 192.0.2.0/24"))

	s.expect("403 ip_not_allowed", postJSON("{}").at("/far"))
	s.postern("check", s.URL("/far"), "--provider", "custom", "-o", "algorithm none")
	s.postern("send", s.URL("/near"), "--provider", "custom", "-o", "algorithm none")
	assert.Equal(t, "near", app.next().Header.Get("Postern-Endpoint"))

	for options, cause := range map[string]string{
		"":                    "anyone could send events",
		"allow_ips 0.0.0.0/0": "anyone could send events",
		lines("allow_ips 192.0.2.1", mainSecret.option()): "checks no secret",
	} {
		require.ErrorContains(t, s.validate(customAt("hook", app, "algorithm none", options)), cause)
	}
}

func TestARefusalSaysThatCaddyDropsAHeaderWithAnUnderscore(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	directive := customAt("hook", app, mainSecret.option(), "header X_Signature")
	s := startServer(t, directive)
	r := postJSON("{}").withHeader("X_Signature", hexMAC("{}"))

	s.expect("401 missing_header", r)
	assert.Contains(
		t,
		s.logged(match{"msg": "request refused"}).Text,
		"Caddy drops a header whose name has an underscore, so add `expected_underscore_headers X_Signature`",
	)

	s.global = block("servers", "expected_underscore_headers X_Signature")
	s.load(directive)
	s.expect(accepted, r)
	assert.Equal(t, hexMAC("{}"), app.next().Header.Get("X_Signature"))
}
