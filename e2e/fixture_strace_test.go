package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/harness"
)

// systemCall is one call that returned. Threads overlap, so it has the trace's
// line numbers of both its start and its end.
type systemCall struct {
	name         string
	text         string // the arguments and the result; each descriptor has its path
	began, ended int
}

func (c systemCall) is(names ...string) bool { return slices.Contains(names, c.name) }

func (c systemCall) has(text string) bool { return strings.Contains(c.text, text) }

func (c systemCall) succeeded() bool { return strings.HasSuffix(c.text, "= 0") }

func needStrace(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("strace"); err != nil {
		const reason = "no strace on PATH; install the strace package"
		if os.Getenv("CI") == "true" {
			t.Fatal(reason)
		}
		t.Skip(reason)
	}
}

// trace returns the server's system calls on files and sockets while act runs.
func (s *server) trace(act func()) []systemCall {
	t := s.t
	t.Helper()
	file := filepath.Join(t.TempDir(), "trace")
	var log harness.Log
	tracer, err := harness.StartProcess(exec.CommandContext(t.Context(), "strace", "-f", "-y", "-s", "64", "-o", file,
		"-e", "trace=%file,%desc,msync", "-e", "signal=none", "-p", strconv.Itoa(s.PID())), &log)
	require.NoError(t, err)
	defer tracer.Kill()
	nthLine(t, &log, 1)
	if strings.Contains(log.String(), "Operation not permitted") {
		t.Skip("tracing is not permitted here: ", &log)
	}
	require.Contains(t, log.String(), "attached")

	act()
	// A client has its answer before strace has seen the write return.
	s.send(get("/"))
	_ = tracer.Stop(newTimeoutContext(t)) // strace detaches, then ends by the signal
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return parseTrace(string(text))
}

func parseTrace(text string) (calls []systemCall) {
	unfinished := map[string]systemCall{} // by thread
	for number, line := range strings.Split(text, "\n") {
		thread, rest, _ := strings.Cut(line, " ")
		rest = strings.TrimSpace(rest)
		call := systemCall{began: number}
		if strings.HasPrefix(rest, "<... ") {
			call = unfinished[thread]
			_, rest, _ = strings.Cut(rest, "resumed>")
		} else {
			call.name, rest, _ = strings.Cut(rest, "(")
		}
		rest, interrupted := strings.CutSuffix(rest, "<unfinished ...>")
		call.text, call.ended = call.text+rest, number
		if interrupted {
			unfinished[thread] = call
		} else {
			calls = append(calls, call)
		}
	}
	return calls
}
