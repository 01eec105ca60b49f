package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/harness"
)

// A relay says what a fake server does with its nth request: how many copies
// the app gets, and what the sender is told.
type relay func(n int64) (copies, status int)

// playRelay plays a round of 40 timed events through a fake peer.
func playRelay(t *testing.T, relay relay) (result, error) {
	t.Helper()
	appAddr, err := harness.FreeAddr()
	require.NoError(t, err)
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		copies, status := relay(requests.Add(1))
		for ; copies > 0 && err == nil; copies-- {
			err = forward(r.Context(), appAddr, body)
		}
		if err != nil {
			status = http.StatusBadGateway
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
	}))
	defer server.Close()

	t.Setenv("PEER_SECRET", "whsec_peer")
	args := fmt.Sprintf(
		"-dir=. -events=40 -connections=4 -settle=0 -secret-env=PEER_SECRET -url=%s -app=%s -pid=%d",
		server.URL,
		appAddr,
		os.Getpid(),
	)
	trials, err := plan(strings.Fields(args), io.Discard)
	require.NoError(t, err)
	trials[0].dir = t.TempDir()
	return trials[0].play(t.Context(), side{peer, queue.play})
}

func forward(ctx context.Context, addr string, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+addr, bytes.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func TestRoundMeasuresAFaithfulServer(t *testing.T) {
	res, err := playRelay(t, func(int64) (int, int) { return 1, http.StatusOK })
	require.NoError(t, err)
	assert.Positive(t, res.answered)
	assert.Positive(t, res.delivered)
	assert.GreaterOrEqual(t, res.p99, res.p50)
	if runtime.GOOS == "linux" {
		assert.Positive(t, res.memory)
	}
}

func TestRoundFailsOnOneBadEvent(t *testing.T) {
	for name, tc := range map[string]struct {
		copies, status int
		want           string
	}{
		"repeated":   {2, http.StatusOK, "0 missing and 1 repeated"},
		"refused":    {0, http.StatusUnauthorized, "answered 401"},
		"redirected": {0, http.StatusTemporaryRedirect, "answered 307"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := playRelay(t, func(n int64) (int, int) {
				if n == 30 {
					return tc.copies, tc.status
				}
				return 1, http.StatusOK
			})
			assert.ErrorContains(t, err, tc.want)
		})
	}
}
