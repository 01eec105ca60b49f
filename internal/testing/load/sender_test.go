package load

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPacedBatchKeepsItsPaceAndCountsAStall(t *testing.T) {
	const stall, interval, count = 100 * time.Millisecond, 20 * time.Millisecond, 10
	var first sync.Once
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		first.Do(func() { time.Sleep(stall) })
	}))
	t.Cleanup(server.Close)

	started := time.Now()
	latencies, err := NewSender(
		server.URL,
		"whsec_test",
		1,
		newTestSource(t),
	).Send(
		t.Context(),
		Batch{Count: count, Interval: interval},
	)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, time.Since(started), (count-1)*interval)
	assert.GreaterOrEqual(t, latencies[1], stall-interval)
}
