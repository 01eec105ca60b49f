package load

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAppWaitsForEveryEvent(t *testing.T) {
	source := newTestSource(t)
	app := NewApp("", source)
	app.Exact = true
	deliver := func(body []byte) {
		app.ServeHTTP(
			httptest.NewRecorder(),
			httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", bytes.NewReader(body)),
		)
	}

	// Neither a repeat nor an altered copy makes up for the missing event.
	deliver(source.Body(0))
	deliver(source.Body(0))
	deliver(append(source.Body(1), '\n'))
	over, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorContains(t, app.Await(over, 2), "only 1 of 2 events")
	require.ErrorContains(t, app.Audit(2), "1 missing and 1 repeated, with 1 other")

	go deliver(source.Body(1))
	require.NoError(t, app.Await(t.Context(), 2))
	assert.Equal(t, Receipt{1, app.Totals().Latest}, app.Receipts(2)[1])
	assert.ErrorContains(t, app.Audit(1), "0 missing and 1 repeated, with 2 other")
}
