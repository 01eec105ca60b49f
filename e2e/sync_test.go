package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// startStill returns a server whose store changes only by intake.
func startStill(t *testing.T) *server {
	t.Helper()
	s, _ := startQueue(t)
	s.postern("pause", "stripe")
	return s
}

func (s *server) storeDir() string { return filepath.Join(s.DataDir(), "postern") }

func TestAnswerFollowsTheSync(t *testing.T) {
	t.Parallel()
	needStrace(t)
	s := startStill(t)
	// Together they exceed a segment's 64 MiB, so one of them begins another.
	const events, bodySize = 10, 8 << 20
	calls := s.trace(func() {
		for i := range events {
			body := append(newEvent(fmt.Sprint("evt_", i)).body(), bytes.Repeat([]byte(" "), bodySize)...)
			s.expect(accepted, signedRequest(body))
		}
	})

	next := func(after systemCall, what string, matches func(systemCall) bool) systemCall {
		t.Helper()
		i := slices.IndexFunc(calls, func(c systemCall) bool { return c.began > after.ended && matches(c) })
		require.NotEqual(t, -1, i, "no %s after %v in:\n%v", what, after, calls)
		return calls[i]
	}
	isSync := func(c systemCall) bool { return c.is("fsync", "fdatasync") && c.succeeded() }
	isAnswer := func(c systemCall) bool { return c.is("write", "writev") && c.has("HTTP/1.1 200") }
	start := systemCall{ended: -1}
	answer := start
	for i := range events {
		request := next(answer, "request", func(c systemCall) bool { return c.is("read") && c.has("POST "+hookPath) })
		answer = next(request, "answer", isAnswer)

		written := next(
			request,
			"write to a segment",
			func(c systemCall) bool { return c.is("write", "pwrite64") && c.has(".seg>") },
		)
		segment := next(written, "sync of the segment", func(c systemCall) bool { return isSync(c) && c.has(".seg>") })
		assert.Less(t, segment.ended, answer.began, "event %d was answered before it was durable", i)
	}

	created := next(start, "new segment", func(c systemCall) bool { return c.has("O_CREAT") && c.has(".seg") })
	directory := next(created, "sync of the new segment's directory", func(c systemCall) bool {
		return isSync(c) && c.has("/segments>")
	})
	assert.Less(t, directory.ended, next(created, "answer", isAnswer).began)
}

func TestForgedRequestWritesNothing(t *testing.T) {
	t.Parallel()
	needStrace(t)
	s := startStill(t)
	touchingStore := func(calls []systemCall) []systemCall {
		return slices.DeleteFunc(calls, func(c systemCall) bool {
			return !c.is("msync") && !c.has(s.storeDir()+"/segments") && !c.has(s.storeDir()+"/index/0")
		})
	}
	// Only the small file that shows whether writes work may be touched meanwhile.
	// A write through a memory map is no system call, so the bytes are compared too.
	before := s.waitForIndexFlush()

	r := newEvent("evt_1").request()
	assert.Empty(t, touchingStore(s.trace(func() {
		s.expect("401 signature_mismatch", r.signedBy(otherSecret))
		s.expect("401 stale_timestamp", r.signedAt(time.Now().Add(-time.Hour), mainSecret))
		s.expect("401 malformed_header", r.withHeader(signatureHeader, "nonsense"))
		s.expect("401 missing_header", r.unsigned())
	})))
	assert.Equal(t, before, digests(t, s.storeDir()))

	// Both checks do notice a real event.
	assert.NotEmpty(t, touchingStore(s.trace(func() { s.expect(accepted, r) })))
	assert.NotEqual(t, before, digests(t, s.storeDir()))
}

// waitForIndexFlush returns the digests of the store's files once they have stopped changing.
// The index is written a second after the log, and nothing announces that.
func (s *server) waitForIndexFlush() map[string][sha256.Size]byte {
	const quietPeriod = 3 * time.Second
	latest, changedAt := digests(s.t, s.storeDir()), time.Now()
	for time.Since(changedAt) < quietPeriod {
		time.Sleep(quietPeriod)
		if current := digests(s.t, s.storeDir()); !maps.Equal(current, latest) {
			latest, changedAt = current, time.Now()
		}
	}
	return latest
}

// digests returns the hash of each file under dir.
func digests(t *testing.T, dir string) map[string][sha256.Size]byte {
	t.Helper()
	sums := map[string][sha256.Size]byte{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		sums[path] = sha256.Sum256(content)
		return err
	}))
	return sums
}
