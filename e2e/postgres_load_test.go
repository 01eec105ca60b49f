package e2e

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/caddy-postern/postern/internal/testing/load"
)

func TestPostgresCopiesSentToThreeNodesArriveOnce(t *testing.T) {
	t.Parallel()
	expectCopiesArriveOnce(t, newDatabase(t), 10_000)
}

func TestPostgresCopiesArriveOnceBehindPgBouncer(t *testing.T) {
	t.Parallel()
	expectCopiesArriveOnce(t, startPgBouncer(t, newDatabase(t)), 500)
}

func expectCopiesArriveOnce(t *testing.T, database string, count int) {
	tr := startTraffic(t)
	nodes := startNodes(t, database, 3, tr.endpoint("concurrency 16"))
	const atOnce = 48
	routes := []*load.Sender{tr.sender(nodes[0], atOnce), tr.sender(nodes[1], atOnce), tr.sender(nodes[2], atOnce)}

	senders, ctx := errgroup.WithContext(t.Context())
	senders.SetLimit(atOnce)
	for n := 0; n < count && ctx.Err() == nil; n++ {
		senders.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, waitTimeout)
			defer cancel()
			outcomes := make([]string, len(routes))
			var copies sync.WaitGroup
			for i, route := range routes {
				copies.Go(func() { outcomes[i] = route.Post(ctx, n).Outcome() })
			}
			copies.Wait()
			slices.Sort(outcomes)
			if !slices.Equal(outcomes, []string{accepted, duplicate, duplicate}) {
				return fmt.Errorf("the copies of event %d were answered %q", n, outcomes)
			}
			return nil
		})
	}
	require.NoError(t, senders.Wait())

	require.NoError(t, tr.app.Await(t.Context(), count))
	nodes[0].awaitStored(count)
	tr.expectExactlyOnce(count)
	for _, s := range nodes {
		assert.NotEmpty(t, s.Log.Find(match{"msg": "event delivered"}), "every node takes a share")
		assert.Empty(t, s.Log.Find(match{"level": "error"}))
	}
}

func TestPostgresReloadsUnderTrafficRefuseLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	tr := startTraffic(t)
	nodes := startNodes(t, newDatabase(t), 2, tr.endpoint())
	tr.flood(nodes...)

	for i := range 4 {
		tr.await(20)
		nodes[i%2].reload(tr.endpoint(fmt.Sprint("concurrency ", 8+i)))
	}
	tr.await(20)

	tr.expectExactlyOnce(tr.finish(nodes[0]))
	assert.Empty(t, tr.Tally().Refusals)
	assert.Len(t, nodes[0].Log.Find(match{"msg": "store is open"}), 1, "the store outlives reloads")
}
