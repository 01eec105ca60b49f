package intake

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/endpoint"
)

// A connection gives its bytes, and then stalls until its read deadline if more were declared.
type connection struct {
	*httptest.ResponseRecorder
	sent     *bytes.Reader
	stalls   bool
	deadline *time.Timer
}

func (c *connection) SetReadDeadline(deadline time.Time) error {
	c.deadline.Stop()
	if !deadline.IsZero() {
		c.deadline.Reset(time.Until(deadline))
	}
	return nil
}

func (c *connection) Read(into []byte) (int, error) {
	if c.sent.Len() == 0 && c.stalls {
		<-c.deadline.C
		return 0, os.ErrDeadlineExceeded
	}
	return c.sent.Read(into)
}

// A testUpload is a request whose body has not been read yet.
type testUpload struct {
	*upload
	connection *connection
	request    *http.Request
}

func newTestUpload(t *testing.T, b *budget, sent []byte, declaredLength int64) *testUpload {
	t.Helper()
	c := &connection{
		httptest.NewRecorder(),
		bytes.NewReader(sent),
		int64(len(sent)) < declaredLength,
		time.NewTimer(time.Hour),
	}
	return &testUpload{
		upload:     &upload{budget: b, control: http.NewResponseController(c), spoolDir: t.TempDir()},
		connection: c,
		request:    &http.Request{Body: io.NopCloser(c), ContentLength: declaredLength},
	}
}

func (u *testUpload) readAndRelease(limit int64) ([]byte, error) {
	defer u.release()
	return u.read(u.request, limit)
}

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return data
}

func TestStalledUploadsStayInTheBudgetAndDelayNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(16<<20, 4<<20)
		var stalled sync.WaitGroup
		for range 40 {
			u := newTestUpload(t, b, make([]byte, 1<<20), 4<<20)
			stalled.Go(func() {
				_, err := u.readAndRelease(endpoint.DefaultMaxBody)
				assert.ErrorContains(t, err, "slow_body")
			})
		}
		synctest.Wait()
		assert.LessOrEqual(t, b.sharedUsed.Load(), b.sharedLimit)

		start := time.Now()
		for _, size := range []int{100 << 10, 8 << 20} {
			sent := randomBytes(size)
			body, err := newTestUpload(t, b, sent, int64(size)).readAndRelease(endpoint.DefaultMaxBody)
			require.NoError(t, err)
			assert.True(t, bytes.Equal(sent, body))
		}
		assert.Zero(t, time.Since(start))

		stalled.Wait()
		assert.Equal(t, bodyTimeout, time.Since(start))
		synctest.Wait()
		assert.Zero(t, b.sharedUsed.Load())
		assert.Zero(t, spooledBytes.Load())
	})
}

func TestABurstIsReadAtOnceAndLoadedWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(8<<20, 8<<20)
		var uploads []*testUpload
		var burst sync.WaitGroup
		loaded := make(chan error, 60)
		for range cap(loaded) {
			u := newTestUpload(t, b, make([]byte, 1<<20), 1<<20)
			uploads = append(uploads, u)
			burst.Go(func() {
				defer u.release()
				_, err := u.read(u.request, endpoint.DefaultMaxBody)
				loaded <- err
				time.Sleep(2 * time.Second) // a slow store
			})
		}
		synctest.Wait()
		assert.LessOrEqual(t, len(loaded), 16)
		for _, u := range uploads {
			assert.Zero(t, u.connection.sent.Len(), "an unread body would block its HTTP/2 connection")
			files, err := os.ReadDir(u.spoolDir)
			require.NoError(t, err)
			assert.Empty(t, files, "a crash must leave no file")
		}
		burst.Wait()
		for range cap(loaded) {
			require.NoError(t, <-loaded)
		}
	})
}

func TestABodyThatGetsNoMemoryIsRefusedAsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(0, 1<<20)
		holder := &reservation{budget: b}
		require.NoError(t, holder.reserve(t.Context(), loadStage, 1<<20))
		start := time.Now()
		_, err := newTestUpload(t, b, make([]byte, 10), 10).readAndRelease(endpoint.DefaultMaxBody)
		require.ErrorContains(t, err, "busy")
		assert.Equal(t, memoryTimeout, time.Since(start))
	})
}

func TestASpoolErrorIsRefusedAsBusyWithItsCause(t *testing.T) {
	u := newTestUpload(t, newBudget(0, 1<<20), make([]byte, 10), 10)
	u.spoolDir = filepath.Join(u.spoolDir, "file")
	require.NoError(t, os.WriteFile(u.spoolDir, nil, 0o600))
	t.Setenv("TMPDIR", u.spoolDir)
	t.Setenv("TMP", u.spoolDir) // Windows
	_, err := u.readAndRelease(endpoint.DefaultMaxBody)
	assert.Regexp(t, "^busy.*"+filepath.Base(u.spoolDir), err)
}

func TestAnUnwritableSpoolDirectoryFallsBackToTheTemporaryDirectory(t *testing.T) {
	sent := randomBytes(10)
	u := newTestUpload(t, newBudget(0, 1<<20), sent, int64(len(sent)))
	u.spoolDir = filepath.Join(u.spoolDir, "file")
	require.NoError(t, os.WriteFile(u.spoolDir, nil, 0o600))
	body, err := u.readAndRelease(endpoint.DefaultMaxBody)
	require.NoError(t, err)
	assert.Equal(t, sent, body)
}

func TestAnObservedUploadKeepsWhatItReadWhenMemoryRunsOut(t *testing.T) {
	sent := randomBytes(1 << 20)
	u := newTestUpload(t, newBudget(firstBufferSize, 1<<20), sent, int64(len(sent)))
	u.observed = true
	prefix, err := u.readAndRelease(endpoint.DefaultMaxBody)
	require.ErrorContains(t, err, "busy")
	rest, err := io.ReadAll(u.request.Body)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(sent, append(prefix, rest...)))
}

func TestADeclaredSizeAloneTakesLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(128<<20, 1<<20)
		u := newTestUpload(t, b, make([]byte, 10), 8<<20)
		var stalled sync.WaitGroup
		stalled.Go(func() {
			_, err := u.readAndRelease(endpoint.DefaultMaxBody)
			assert.ErrorContains(t, err, "slow_body")
		})
		synctest.Wait()
		assert.EqualValues(t, firstBufferSize, b.sharedUsed.Load())
		stalled.Wait()
	})
}

func TestTheLimitIsExact(t *testing.T) {
	const limit = 100_000
	for name, sharedLimit := range map[string]int64{"in memory": 128 << 20, "spooled": firstBufferSize} {
		t.Run(name, func(t *testing.T) {
			b := newBudget(sharedLimit, 1<<20)
			body, err := newTestUpload(t, b, make([]byte, limit), -1).readAndRelease(limit)
			require.NoError(t, err)
			assert.Len(t, body, limit)
			_, err = newTestUpload(t, b, make([]byte, limit+1), -1).readAndRelease(limit)
			require.ErrorContains(t, err, "too_large")

			var compressed bytes.Buffer
			writer := gzip.NewWriter(&compressed)
			_, err = writer.Write(body)
			require.NoError(t, err)
			require.NoError(t, writer.Close())
			u := newTestUpload(t, b, nil, 0)
			defer u.release()
			plain, err := u.inflate(compressed.Bytes(), limit)
			require.NoError(t, err)
			assert.Equal(t, body, plain)
			_, err = u.inflate(compressed.Bytes(), limit-1)
			require.ErrorContains(t, err, "too_large")
		})
	}
}
