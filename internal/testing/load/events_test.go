package load

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v87/webhook"
)

func newTestSource(t *testing.T) *Events {
	t.Helper()
	source, err := NewEvents(3 << 10)
	require.NoError(t, err)
	return source
}

func TestEventsAreIndentedJSONOfTheSizeAsked(t *testing.T) {
	for _, shape := range []Shape{{Size: 2500}, {Size: 3 << 10}, {Size: 30 << 10, Fields: 1000}, {Size: 300<<10 + 1}} {
		source, err := shape.Events()
		require.NoError(t, err)
		body := source.Body(7)
		assert.Len(t, body, shape.Size)
		assert.Equal(t, shape.Fields, bytes.Count(body, []byte(`": "v0`)))
		assert.NotContains(t, string(body), "{{")
		assert.Contains(t, string(body), Marker)

		var indented bytes.Buffer
		require.NoError(t, json.Indent(&indented, body, "", "  "))
		assert.Equal(t, indented.String(), string(body))
	}

	_, err := NewEvents(100)
	assert.ErrorContains(t, err, "needs at least")
}

func TestEventsAreDistinctAndPassStripesOwnCheck(t *testing.T) {
	const secret, count = "whsec_test", 200
	source := newTestSource(t)
	seen := map[string]bool{}
	for serial := range count {
		body := source.Body(serial)
		event, err := webhook.ConstructEventWithOptions(body, Sign(body, secret, time.Now()), secret,
			webhook.ConstructEventOptions{IgnoreAPIVersionMismatch: true})
		require.NoError(t, err)
		seen[event.ID] = true
		seen[event.GetObjectValue("id")] = true
		seen[event.GetObjectValue("customer")] = true
	}
	assert.Len(t, seen, 3*count)
}

func TestSourceKnowsOnlyItsOwnEvents(t *testing.T) {
	source := newTestSource(t)

	serial, ok := source.serial(source.Body(1234))
	assert.True(t, ok)
	assert.Equal(t, 1234, serial)

	_, ok = source.serial(newTestSource(t).Body(1234))
	assert.False(t, ok, "an event of another source")
	_, ok = source.serial(source.idPrefix)
	assert.False(t, ok, "a truncated event")
}
