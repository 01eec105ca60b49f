package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

func TestHistoryHasTheCasesThatAreTimed(t *testing.T) {
	h, err := newHistory(minStored, 3)
	require.NoError(t, err)
	dir := storage{kind: badgerKind, place: t.TempDir()}
	require.NoError(
		t,
		dir.open(func(eventStore store.Store) error { return fillStore(t.Context(), eventStore, h.count, h.nth) }),
	)

	expected := map[store.Filter]int{
		{}:                          minStored,
		{Endpoint: sideEndpoint}:    minStored / 20,
		{State: event.Pending}:      minStored / 100,
		{State: event.Dead}:         scatterCount,
		{Type: scatteredType}:       scatterCount,
		{Object: scatteredCustomer}: scatterCount,
		{Type: rareType}:            3,
		{Object: earlyCustomer}:     3,
		{Secret: oldLabel}:          9,
		{Until: h.received(10)}:     10,
		{ID: h.eventID(0)}:          1,
	}
	require.NoError(t, dir.open(func(eventStore store.Store) error {
		for filter, count := range expected {
			events, err := eventStore.List(t.Context(), filter, 2*minStored)
			require.NoError(t, err)
			assert.Len(t, events, count, "%+v", filter)
		}
		return nil
	}))
}
