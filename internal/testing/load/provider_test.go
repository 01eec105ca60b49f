package load

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProviderResendsOnlyWhatWasNotAcknowledged(t *testing.T) {
	source := newTestSource(t)
	app, provider := NewApp("", source), NewProvider()
	var requests atomic.Int64
	app.Work = func(int, *http.Request) int {
		if requests.Add(1)%3 == 0 {
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	}
	server := httptest.NewServer(app)
	t.Cleanup(server.Close)
	sender := NewSender(server.URL, "whsec_test", 1, source)

	for range 9 {
		provider.SendOne(t.Context(), sender)
	}
	require.NoError(t, provider.Finish(t.Context(), sender, app))

	assert.NoError(t, app.Audit(7))
	assert.Equal(t, map[string]int{"503 ": 3}, provider.Tally().Refusals)
}
