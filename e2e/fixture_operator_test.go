package e2e

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/harness"
)

// The types below spell out what --json prints. They are not the product's own,
// so that renaming a field there fails a test here as it would a user's script.

type endpointStatus struct {
	Name                 string
	Counts               map[string]int
	OldestPendingSeconds float64 `json:"oldest_pending_seconds"`
	App                  string
	Paused               bool
	LastTry              time.Time `json:"last_try"`
	Waiting              string
	Targets              []endpointStatus
	LastError            struct{ Text string } `json:"last_error"`
	Refusals             map[string]int
	VerificationFailing  bool `json:"verification_failing"`
	Secrets              []struct {
		Name     string
		LastUsed time.Time `json:"last_used"`
	}
}

type storedEvent struct {
	ID, Endpoint, Type, State, Body string
	Held                            bool
	Attempts, Duplicates            int
	Secrets                         []string
	Received                        time.Time
	NextRetry                       time.Time `json:"next_retry"`
	Timeline                        []timelineStep
	Deliveries                      []struct {
		Target, State string
		Waiting       struct{ Reason, Text string }
	}
}

type timelineStep struct {
	Kind, Reply     string
	Status          int
	DurationSeconds float64 `json:"duration_seconds"`
}

type eventPage struct {
	Events []storedEvent
	Next   uint64
}

func (p eventPage) ids() (ids []string) {
	for _, e := range p.Events {
		ids = append(ids, e.ID)
	}
	return ids
}

type changeOutcome struct {
	DryRun   bool `json:"dry_run"`
	Changed  int
	Warnings []string
}

func decodeJSON[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

// posternJSON runs a command with --json and decodes what it prints.
func posternJSON[T any](s *server, args ...string) T {
	s.t.Helper()
	return decodeJSON[T](s.t, s.postern(append(args, "--json")...))
}

func (s *server) statusOf(name string) endpointStatus {
	s.t.Helper()
	for _, status := range posternJSON[struct{ Endpoints []endpointStatus }](s, "status").Endpoints {
		if status.Name == name {
			return status
		}
	}
	s.t.Fatalf("status has no endpoint %q", name)
	panic("unreachable")
}

func (s *server) list(flags ...string) eventPage {
	s.t.Helper()
	return posternJSON[eventPage](s, append([]string{"list"}, flags...)...)
}

func (s *server) show(e event) storedEvent {
	s.t.Helper()
	return posternJSON[storedEvent](s, "show", e.id)
}

// posternFails runs a command that must exit by itself with a status above zero.
func (s *server) posternFails(args ...string) harness.Output {
	s.t.Helper()
	output, err := s.Postern(newTimeoutContext(s.t), args...)
	var exit *exec.ExitError
	require.ErrorAs(s.t, err, &exit, "%v printed %q", args, output.Stdout)
	require.Positive(s.t, exit.ExitCode(), err)
	require.NotContains(s.t, output.Stderr, "goroutine ")
	return output
}

// tail starts the command and returns its output once it is following.
func (s *server) tail(flags ...string) *harness.Log {
	s.t.Helper()
	output := new(harness.Log)
	process, err := s.StartPostern(s.t.Context(), output, append([]string{"tail"}, flags...)...)
	require.NoError(s.t, err)
	s.t.Cleanup(process.Kill)
	require.Contains(s.t, nthLine(s.t, output, 1).Text, "Following")
	return output
}

func nthLine(t *testing.T, output *harness.Log, n int) harness.Line {
	t.Helper()
	line, err := output.WaitNth(newTimeoutContext(t), match{}, n)
	require.NoError(t, err, "waiting for line %d after:\n%s", n, output)
	return line
}

// awaitDelivered waits until the events are stored as delivered, which is a
// moment after the app has answered.
func (s *server) awaitDelivered(events ...event) {
	s.t.Helper()
	for _, e := range events {
		s.logged(match{"msg": "event delivered", "event_id": e.id})
	}
}

// awaitListener sends a request until it is answered. Just after a reload, Caddy
// drops the connections that its old listener had not begun to serve.
func (s *server) awaitListener(r request) {
	s.t.Helper()
	const tries = 5
	a := s.send(r)
	for try := 1; a.err != nil && try < tries; try++ {
		a = s.send(r)
	}
	require.NoError(s.t, a.err)
}

// shortRetry is the option that acceptUntilDead needs.
const shortRetry = "retry_for 1ms"

// acceptUntilDead sends events to an app that fails them, then fixes the app
// and forgets those attempts.
func (s *server) acceptUntilDead(app *app, events ...event) {
	s.t.Helper()
	app.answerAll(http.StatusInternalServerError)
	s.accept(events...)
	for _, e := range events {
		s.logged(match{"msg": "event is dead", "event_id": e.id})
	}
	for len(app.arrivals) > 0 {
		app.next()
	}
	app.answerAll(http.StatusOK)
}

// waitUntil polls for something that no log line announces.
func (s *server) waitUntil(what string, happened func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(waitTimeout); !happened(); time.Sleep(50 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "waited %s for %s", waitTimeout, what)
	}
}
