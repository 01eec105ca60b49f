package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/harness"
)

// server is a Caddy whose methods fail the test when they fail.
type server struct {
	*harness.Server

	t      *testing.T
	global string // global options for the next start or reload
}

// match selects log lines by their fields.
type match = harness.Match

// newServer prepares a server without starting it. When the test ends, its log
// must show no leak, panic or data race.
func newServer(t *testing.T) *server {
	t.Helper()
	path, err := binary()
	require.NoError(t, err)
	inner, err := harness.New(path, t.TempDir())
	require.NoError(t, err)
	for _, s := range []secret{mainSecret, otherSecret, thirdSecret} {
		inner.Env = append(inner.Env, string(s)+"="+s.value())
	}
	t.Cleanup(func() {
		inner.Kill()
		output := inner.Log.String()
		for _, banned := range []string{secretMark, payloadMark, "DATA RACE", "panic: ", "panic serving"} {
			if strings.Contains(output, banned) {
				t.Errorf("the log contains %q", banned)
			}
		}
		if t.Failed() {
			t.Logf("the server's log:\n%s", output)
		}
	})
	return &server{Server: inner, t: t}
}

// startServer runs a site made of the given directives.
func startServer(t *testing.T, directives ...string) *server {
	t.Helper()
	s := newServer(t)
	s.start(directives...)
	return s
}

// startQueue runs the usual pair: an app, and an endpoint that queues for it.
func startQueue(t *testing.T, options ...string) (*server, *app) {
	t.Helper()
	app := startApp(t)
	return startServer(t, endpoint(app.target(), lines(options...))), app
}

// endpoint returns the usual directive: Stripe at hookPath, with mainSecret.
func endpoint(options ...string) string {
	return endpointAt(hookPath, mainSecret.option(), lines(options...))
}

// endpointAt returns a Stripe directive with only the options given.
func endpointAt(matcher string, options ...string) string {
	return block("postern "+matcher+" stripe", options...)
}

// block returns a Caddyfile block.
func block(head string, body ...string) string {
	return fmt.Sprintf("%s {\n%s\n}", head, lines(body...))
}

func lines(each ...string) string { return strings.Join(each, "\n") }

func (s *server) config(directives ...string) string {
	return s.Caddyfile(s.global, lines(directives...))
}

func (s *server) start(directives ...string) {
	s.t.Helper()
	require.NoError(s.t, s.Start(newTimeoutContext(s.t), s.config(directives...)))
}

func (s *server) reload(directives ...string) {
	s.t.Helper()
	require.NoError(s.t, s.Reload(newTimeoutContext(s.t), s.config(directives...)))
}

// load starts the server, or reloads it if it has started.
func (s *server) load(directives ...string) {
	s.t.Helper()
	if s.Log.String() == "" {
		s.start(directives...)
		return
	}
	s.reload(directives...)
	s.awaitListener(get("/"))
}

func (s *server) stop() {
	s.t.Helper()
	require.NoError(s.t, s.Stop(newTimeoutContext(s.t)))
}

func (s *server) restart() {
	s.t.Helper()
	require.NoError(s.t, s.Restart(newTimeoutContext(s.t)))
}

// validate runs `caddy validate` on a site and leaves the server's own config alone.
func (s *server) validate(directives ...string) error {
	s.t.Helper()
	file := writeFile(s.t, s.t.TempDir(), "Caddyfile", s.config(directives...))
	_, err := s.Run(newTimeoutContext(s.t), "validate", "--config", file)
	return err
}

// postern runs `caddy postern args...` and returns its standard output.
func (s *server) postern(args ...string) string {
	s.t.Helper()
	output, err := s.Postern(newTimeoutContext(s.t), args...)
	require.NoError(s.t, err)
	return output.Stdout
}

// logged waits for a log line that matches.
func (s *server) logged(m match) harness.Line {
	s.t.Helper()
	line, err := s.Log.Wait(newTimeoutContext(s.t), m)
	require.NoError(s.t, err, "waiting for a log line with %v", m)
	return line
}

// expectNothingMore shows that no event of the usual customer is on its way to the app. A marker
// sent now would queue behind it, and bring it forward if it were backing off, yet arrives next.
func (s *server) expectNothingMore(app *app) {
	s.t.Helper()
	marker := newEvent("evt_marker" + rand.Text())
	s.accept(marker)
	app.expect(marker).finish()
}

// writeFile writes a file in dir and returns its path.
func writeFile(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
