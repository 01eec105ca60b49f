package e2e

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPostgresCrashUnderLoadLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	tr := startTraffic(t)
	nodes := startNodes(t, cluster.URL, 2, tr.endpoint())
	tr.flood(nodes...)
	tr.await(300)

	require.NoError(t, cluster.Crash(newTimeoutContext(t)))
	for _, s := range nodes {
		s.expect(storeUnavailable, newEvent("evt_refused").request())
	}
	require.NoError(t, cluster.Start(t.Context()))

	tr.await(300)
	// The inbox's count shows that the database kept even those that the app had before the crash.
	count := tr.finish(nodes[0])
	repeats, refusals := tr.app.Totals().Repeats, tr.Tally().Refusals
	t.Logf("%d of %d events repeated; refusals: %v", repeats, count, refusals)
	assert.LessOrEqual(t, repeats, 2*repeatsPerNode)
	assert.Subset(t, []string{storeUnavailable}, slices.Collect(maps.Keys(refusals)))
}

func TestPostgresDownAtTheStartFailsOnlyItsEndpointsAndRecovers(t *testing.T) {
	t.Parallel()
	cluster, app := startCluster(t), startApp(t)
	require.NoError(t, cluster.Crash(newTimeoutContext(t)))
	s, e := newNode(t, cluster.URL), newEvent("evt_1")

	s.start(endpoint(app.target()), openConsole(consolePath), `respond "page"`)

	s.logged(match{"msg": "store is unavailable", "level": "error"})
	s.expect("200 page", get("/"))
	assert.NotEmpty(t, s.expect(storeUnavailable, e.request()).header.Get("Retry-After"))
	s.expectMetrics(samples{`store_up`: 0})
	assert.Contains(t, s.posternFails("status").Stdout, "store: UNAVAILABLE")
	s.expectPasswordHidden()

	require.NoError(t, cluster.Start(t.Context()))
	s.logged(match{"msg": "store is open"})
	s.accept(e)
	app.expect(e)
	s.expectMetrics(samples{`store_up`: 1})
	s.expectPasswordHidden()
}
