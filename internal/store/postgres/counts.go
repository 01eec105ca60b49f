package postgres

import (
	"context"
	"math/rand/v2"

	"github.com/jackc/pgx/v5"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// writeCounts adds rows of the batch's own. A row that every batch updated would make nodes
// wait for each other, and grow a long chain of versions while a snapshot is open.
func (b *batch) writeCounts(queries *pgx.Batch) {
	changes := map[store.Facet]int{}
	add := func(e *event.Event, sign int) {
		if e != nil {
			for _, facet := range store.ListFacets(e.Endpoint, e.TargetStates) {
				changes[facet] += sign
			}
		}
	}
	for seq, after := range b.after {
		add(b.before[seq], -1)
		add(after, 1)
	}
	counts := table{
		sql: insertCounts + "SELECT *, $5 FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[])" + addOnConflict,
	}
	for facet, change := range changes {
		if change != 0 {
			counts.add(facet.Endpoint, facet.Target, string(facet.State), change)
			b.store.unfolded.Store(true)
		}
	}
	counts.queue(queries, rand.Int32())
}

const (
	facetColumns  = "endpoint, target, state"
	insertCounts  = "INSERT INTO postern_counts (" + facetColumns + ", count, shard) "
	addOnConflict = " ON CONFLICT (" + facetColumns + ", shard) DO UPDATE SET count = postern_counts.count + excluded.count"
	// totals has a row for each facet that has events.
	totals = "(SELECT " + facetColumns + ", sum(count)::bigint AS count FROM postern_counts GROUP BY " + facetColumns +
		" HAVING sum(count) <> 0) AS totals"
)

// foldCounts replaces the rows that no other node is folding with their sums.
func foldCounts(queries *pgx.Batch) {
	queries.Queue(`WITH folded AS (DELETE FROM postern_counts WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM postern_counts WHERE (`+facetColumns+`) IN (
				SELECT `+facetColumns+` FROM postern_counts GROUP BY `+facetColumns+` HAVING count(*) > 1)
			FOR UPDATE SKIP LOCKED)) RETURNING *)
		`+insertCounts+`SELECT `+facetColumns+`, sum(count), $1 FROM folded GROUP BY `+facetColumns+` HAVING sum(count) <> 0`+addOnConflict,
		rand.Int32())
}

// Count implements store.Maintenance.
func (s *Store) Count(ctx context.Context) (store.Counts, error) {
	type total struct {
		Endpoint, Target, State string
		Events                  int
		Oldest                  int64
	}
	// Written as a row comparison, the look-up can use no index but the one for unfinished deliveries.
	found, err := collect(ctx, s, pgx.RowToStructByPos[total], `SELECT totals.*, coalesce((
		SELECT min(e.received) FROM (VALUES ('pending'), ('held')) AS waiting (state), LATERAL (
			SELECT * FROM postern_deliveries WHERE state IN ('pending', 'held', 'dead')
			AND (endpoint, target, state) >= (totals.endpoint, totals.target, waiting.state)
			ORDER BY endpoint, target, state, seq LIMIT 1) AS first, LATERAL (
			SELECT received FROM postern_events WHERE seq = first.seq OFFSET 0) AS e
		WHERE totals.state = 'pending' AND totals.target <> ''
		AND (first.endpoint, first.target, first.state) = (totals.endpoint, totals.target, waiting.state)), 0) FROM `+totals)
	counts := make(store.Counts, len(found))
	for _, row := range found {
		counts.Add(
			store.Facet{Endpoint: row.Endpoint, Target: row.Target, State: event.State(row.State)},
			row.Events,
			event.Time(row.Oldest),
		)
	}
	return counts, err
}
