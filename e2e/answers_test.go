package e2e

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRefusalsNameTheirReasonAndRememberNothing(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t, "max_body 2KiB")
	e := newEvent("evt_1")

	put := e.request()
	put.method = http.MethodPut
	large := e
	large.description = strings.Repeat("x", 2048)
	largeChunked := large.request()
	largeChunked.chunked = true

	for _, refusal := range []struct {
		name, outcome string
		request       request
	}{
		{"empty body", "400 missing_body", signedRequest(nil)},
		{"not JSON", "400 malformed_envelope", signedRequest([]byte(payloadMark))},
		{"no ID", "400 malformed_envelope", signedRequest([]byte(`{"object":"event","type":"charge.succeeded"}`))},
		{"unsigned", "401 missing_header", e.request().unsigned()},
		{"garbled header", "401 malformed_header", e.request().withHeader(signatureHeader, "nonsense")},
		{"GET", "405 method_not_allowed", get(hookPath)},
		{"signed PUT", "405 method_not_allowed", put},
		{"declared too large", "413 too_large", large.request()},
		{"found too large", "413 too_large", largeChunked},
		{"another compression", "415 unsupported_encoding", e.request().withHeader("Content-Encoding", "br")},
		{"gzip that is not", "400 malformed_body", e.request().withHeader("Content-Encoding", "gzip")},
	} {
		a := s.send(refusal.request)
		require.Equal(t, refusal.outcome, a.outcome(), refusal.name)
		assert.Contains(t, a.header.Get("Content-Type"), "application/json", refusal.name)
		s.logged(match{"msg": "request refused", "reason": a.reply.Error, "request_id": a.reply.RequestID})
	}

	s.accept(e)
	app.expect(e)
}

func TestBodyOfExactlyMaxBodyIsAccepted(t *testing.T) {
	t.Parallel()
	e := newEvent("evt_1")
	s, app := startQueue(t, fmt.Sprint("max_body ", len(e.body())))

	s.expect("413 too_large", signedRequest(append(e.body(), '\n')))
	s.accept(e)

	app.expect(e)
}

func TestSitesBodyLimitIsTooLarge(t *testing.T) {
	t.Parallel()
	// Had request_body refused it, handle_errors could pass the start of the body to the app.
	s := startServer(t, block("request_body", "max_size 100"), endpoint(), block("handle_errors", "respond masked 200"))
	r := newEvent("evt_1").request()

	s.expect("413 too_large", r)
	r.chunked = true
	s.expect("413 too_large", r)
}

func TestStalledBodyIsRefused(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.global = block("servers", block("timeouts", "read_body 500ms"))
	s.start(endpoint())
	r := newEvent("evt_1").request()

	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.Addr)
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(waitTimeout)))
	_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: %s\r\n%s: %s\r\nContent-Length: %d\r\n\r\n%s",
		r.path, s.Addr, signatureHeader, r.header.Get(signatureHeader), len(r.body), r.body[:10])
	require.NoError(t, err)

	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, "408 slow_body", readAnswer(response).outcome())
}

func TestAllowIPsIgnoresAnUntrustedForwardedFor(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t, "allow_ips 192.0.2.0/24")
	e := newEvent("evt_1")

	s.expect("403 ip_not_allowed", e.request())
	s.expect("403 ip_not_allowed", e.request().withHeader("X-Forwarded-For", "192.0.2.7"))

	s.reload(endpoint(app.target(), "allow_ips 192.0.2.0/24 127.0.0.1"))
	s.accept(e)
	app.expect(e)
}

func TestAllowIPsSeesThroughATrustedProxy(t *testing.T) {
	t.Parallel()
	app, s := startApp(t), newServer(t)
	s.global = block("servers", "trusted_proxies static 127.0.0.1/32")
	s.start(endpoint(app.target(), "allow_ips 192.0.2.0/24"))
	e := newEvent("evt_1")

	s.expect("403 ip_not_allowed", e.request().withHeader("X-Forwarded-For", "198.51.100.7"))
	s.expect(accepted, e.request().withHeader("X-Forwarded-For", "192.0.2.7"))

	client, _, _ := strings.Cut(app.expect(e).Header.Get("X-Forwarded-For"), ",")
	assert.Equal(t, "192.0.2.7", client)
}
