package e2e

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const replyMark = "r3plyM4rk"

// neighbourSizes make the store take each of its ways to erase: a segment that
// is mostly unused is deleted, and a fuller one is overwritten in part.
var neighbourSizes = map[string]int{"small neighbour": 1, "large neighbour": 16 << 10}

// startWithMarks returns a server that holds a marked body and reply, beside an
// unmarked event that waits for its retry. The app gives the marked one this status.
func startWithMarks(t *testing.T, neighbourSize, status int) (s *server, app *app, marked, neighbour event) {
	t.Helper()
	s, app = startQueue(t)
	marked, neighbour = newEvent("evt_marked"), newEvent("evt_neighbour")
	neighbour.description = strings.Repeat("n", neighbourSize)
	neighbour = neighbour.forCustomer("cus_other")
	later := http.Header{"Retry-After": {"300"}}
	app.hold()
	s.accept(neighbour)
	app.expect(neighbour).answerWith(reply{status: http.StatusInternalServerError, header: later})
	s.accept(marked)
	app.expect(marked).answerWith(reply{status: status, header: later, body: replyMark})
	outcome := match{"msg": "delivery failed", "event_id": marked.id}
	if status == http.StatusOK {
		outcome["msg"] = "event delivered"
	}
	s.logged(outcome)
	require.NotEmpty(t, filesContaining(t, s.DataDir(), payloadMark))
	require.NotEmpty(t, filesContaining(t, s.DataDir(), replyMark))
	return s, app, marked, neighbour
}

// expectErased requires that the marks are gone, and that nothing else is, across a crash.
func (s *server) expectErased(app *app, marked, neighbour event) {
	s.t.Helper()
	assert.Empty(s.t, filesContaining(s.t, s.DataDir(), payloadMark))
	assert.Empty(s.t, filesContaining(s.t, s.DataDir(), replyMark))
	s.Kill()
	s.restart()
	s.expect(duplicate, marked.request())
	s.postern("replay", neighbour.id)
	app.expect(neighbour).finish()
}

func TestKeepErasesTheBodyAndTheReply(t *testing.T) {
	t.Parallel()
	for name, size := range neighbourSizes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, app, marked, neighbour := startWithMarks(t, size, http.StatusOK)

			s.reload(endpoint(app.target(), "keep 1ms"))

			// Expiry logs nothing. It also deletes files, which would trip a search.
			require.Eventually(
				t,
				func() bool { return !segmentsHold(s, payloadMark, replyMark) },
				waitTimeout,
				20*time.Millisecond,
			)
			s.expectErased(app, marked, neighbour)
		})
	}
}

func TestDiscardErasesTheBodyAndTheReply(t *testing.T) {
	t.Parallel()
	for name, size := range neighbourSizes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, app, marked, neighbour := startWithMarks(t, size, http.StatusInternalServerError)

			s.postern("discard", marked.id)

			s.expectErased(app, marked, neighbour)
		})
	}
}

func segmentsHold(s *server, marks ...string) bool {
	paths, _ := filepath.Glob(filepath.Join(s.storeDir(), "segments", "*"))
	for _, path := range paths {
		content, _ := os.ReadFile(path) // one that has gone holds nothing
		if slices.ContainsFunc(marks, func(mark string) bool { return bytes.Contains(content, []byte(mark)) }) {
			return true
		}
	}
	return false
}
