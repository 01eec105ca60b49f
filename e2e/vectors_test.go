package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/load"
	"github.com/caddy-postern/postern/internal/testing/vectors"
	"github.com/caddy-postern/postern/verifier"
)

// vectorHeader picks a vector's own endpoint, since its path may be signed.
const vectorHeader = "X-Vector"

// vector is a request with the verdict that the provider's SDK gave it.
type vector struct {
	vectors.Vector

	endpoint   string
	timed      bool // the provider signs a time
	windowless bool // it has no tolerance by default
	stale      bool // that time alone is why it is refused
}

func newVector(t *testing.T, source vectors.Vector, endpoint string) vector {
	t.Helper()
	provider, err := verifier.Lookup(source.Provider)
	require.NoError(t, err)
	v := vector{
		Vector:     source,
		endpoint:   endpoint,
		timed:      provider.SignsTime(),
		windowless: provider.Schemes[0].Window == 0,
	}
	if v.timed && !v.Accept {
		checker, err := verifier.New(provider, v.Options())
		require.NoError(t, err)
		_, err = checker.Verify(v.Request(), time.Unix(v.Now, 0))
		refusal, refused := errors.AsType[*verifier.Refusal](err)
		v.stale = refused && refusal.Reason == verifier.StaleTimestamp
	}
	return v
}

// directives returns the vector's endpoint. Its secret is in a file, since a
// certificate has several lines.
func (v vector) directives(t *testing.T, dir string, app *app) string {
	t.Helper()
	options := []string{
		"name " + v.endpoint,
		"secret {file." + writeFile(t, dir, v.endpoint, v.Secret) + "}",
		app.target(),
	}
	if v.timed && !v.stale {
		options = append(options, "tolerance 876000h")
	} else if v.stale && (v.windowless || time.Since(time.Unix(v.Now, 0)).Abs() < time.Hour) {
		// This clock is passing the vector's, or is short of its token's expiry, which would make it fresh.
		options = append(options, "tolerance 1ms")
	}
	for name, values := range v.Settings() {
		options = append(options, name+" "+strings.Join(values, " "))
	}
	return lines(
		fmt.Sprintf("@%s header %s %[1]s", v.endpoint, vectorHeader),
		block("postern @"+v.endpoint+" "+v.Provider, options...))
}

// request returns the vector as a trusted proxy would pass it on.
func (v vector) request(t *testing.T) request {
	t.Helper()
	called, err := url.Parse(v.URL)
	require.NoError(t, err)
	return request{method: v.Method, path: called.RequestURI(), header: v.Request().Header, body: v.Body}.
		withHeader(vectorHeader, v.endpoint).
		withHeader("X-Forwarded-Proto", called.Scheme).
		withHeader("X-Forwarded-Host", called.Host)
}

func (v vector) expectVerdict(t *testing.T, s *server, app *app) {
	t.Helper()
	a := s.send(v.request(t))
	switch {
	case v.stale:
		assert.Equal(t, "401 stale_timestamp", a.outcome())
	case !v.Accept && v.Method != http.MethodPost && v.Method != http.MethodGet && v.Provider != "hubspot":
		assert.Equal(t, "405 method_not_allowed", a.outcome())
	case !v.Accept && v.Method == http.MethodPost && (len(v.Body) == 0 || v.Headers["Content-Encoding"] != ""):
		assert.Contains(t, []int{http.StatusBadRequest, http.StatusUnauthorized}, a.code, a.outcome())
	case !v.Accept:
		assert.Equal(t, http.StatusUnauthorized, a.code, a.outcome())
	case v.Handshake:
		assert.Equal(t, http.StatusOK, a.code, a.outcome())
		assert.Equal(t, "handshake", a.header.Get(outcomeHeader))
		if v.Response != "" {
			assert.JSONEq(t, v.Response, a.body)
		}
	default:
		require.Contains(t, []int{http.StatusOK, http.StatusNoContent}, a.code, a.outcome())
		v.expectDelivery(t, app.next())
	}
}

func (v vector) expectDelivery(t *testing.T, d *delivery) {
	t.Helper()
	assert.Equal(t, v.endpoint, d.Header.Get(vectorHeader))
	// Linear's time is in the body, and is renewed.
	anyTime := regexp.MustCompile(`"webhookTimestamp": ?\d+`)
	sent, delivered := v.Body, d.body
	if v.Provider == "stream" {
		// Stream signs only the plain bytes, so a gzipped body is compressed again.
		sent = v.Request().Plain()
		delivered = (&verifier.Request{Header: d.Header, Body: d.body}).Plain()
	}
	assert.Equal(t, anyTime.ReplaceAllString(string(sent), ""), anyTime.ReplaceAllString(string(delivered), ""))
	if v.EventID != "" && len(v.EventIDs) <= 1 {
		assert.Equal(t, v.EventID, d.Header.Get("Postern-Event-Id"))
	}
	if v.EventType != "" {
		assert.Equal(t, v.EventType, d.Header.Get("Postern-Event-Type"))
	}
	if v.Provider == "stripe" {
		assert.NoError(t, d.verify(v.Secret))
	}
}

// The binary's clock cannot be set to the vectors' own, so all but the stale
// ones meet a tolerance of a century. The verifier's tests, which set the clock,
// cover the exact limit.
func TestVectorsGetTheSDKsVerdict(t *testing.T) {
	t.Parallel()
	all, err := vectors.Read("../verifier/testdata")
	require.NoError(t, err)
	// The binary would call Amazon to confirm these. The verifier's tests give them a client of their own.
	safe := slices.DeleteFunc(slices.Clone(all), func(v vectors.Vector) bool {
		return v.Provider == "aws-sns" && bytes.Contains(v.Body, []byte("SubscriptionConfirmation"))
	})
	t.Logf("%d of %d vectors", len(safe), len(all))

	// Each has an endpoint of its own, and a busy machine is slow to load many hundreds.
	const perServer = 125
	for some := range slices.Chunk(safe, perServer) {
		expectVerdicts(t, some)
	}
}

func expectVerdicts(t *testing.T, sources []vectors.Vector) {
	t.Helper()
	app, s, dir := startApp(t), newServer(t), t.TempDir()
	s.global = trustLoopback
	var (
		served     []vector
		directives []string
	)
	for i, source := range sources {
		if source.Secret == "" {
			require.False(t, source.Accept, source.Name)
			require.ErrorContains(
				t,
				s.validate(block("postern /hook "+source.Provider, `secret ""`)),
				"empty",
				source.Name,
			)
			continue
		}
		v := newVector(t, source, fmt.Sprint("vector", i))
		served, directives = append(served, v), append(directives, v.directives(t, dir, app))
	}
	s.start(directives...)

	for _, v := range served {
		t.Run(v.Provider+"/"+v.Name, func(t *testing.T) { v.expectVerdict(t, s, app) })
	}
	assert.Empty(t, app.arrivals)
	s.stop()
}

func TestRealisticPayloadsArriveByteForByte(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	for _, size := range []int{3 << 10, 30 << 10, 3 << 20} {
		events, err := load.NewEvents(size)
		require.NoError(t, err)
		for _, body := range [][]byte{events.Body(0), bytes.ReplaceAll(events.Body(1), []byte("\n"), []byte("\r\n")), append(events.Body(2), "\n\n"...)} {
			s.expect(accepted, signedRequest(body))
			d := app.next()
			assert.True(t, bytes.Equal(body, d.body), size)
			assert.NoError(t, d.verify(mainSecret.value()), size)
		}
	}
}
