package postgres

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store/storetest"
	"github.com/caddy-postern/postern/internal/testing/pgtest"
)

// Users have databases like those in testdata. If a test of one fails, fix the code or add a
// migration; never make the fixture again. Package modeltest checks the contents of schema2.sql.
func loadFixture(t *testing.T, name string) *database {
	d := newDatabase(t)
	dump, err := os.ReadFile("testdata/" + name + ".sql")
	require.NoError(t, err)
	d.exec(string(dump))
	return d
}

func TestSchema1OpensWhole(t *testing.T) {
	t.Parallel()
	d := loadFixture(t, "schema1")
	node := d.node()
	var lines []string
	for _, r := range node.ExportAll() {
		state := storetest.State(r.Event)
		if r.Event.Has("", event.Held) {
			state = event.Held
		}
		lines = append(lines, fmt.Sprintf("%s %s body=%t reply=%q",
			r.Event.Endpoint, state, r.Message != nil, r.Replies[1]))
	}
	assert.Equal(t, []string{
		`stripe delivered body=true reply="reply 200"`,
		`stripe duplicate body=true reply=""`,
		`stripe filtered body=true reply=""`,
		`stripe dead body=true reply="reply 500"`,
		`adyen delivered body=true reply="reply 200"`,
		`github pending body=true reply=""`,
		`stripe held body=true reply=""`,
		`stripe pending body=true reply=""`,
		`stripe pending body=true reply=""`,
		`stripe discarded body=false reply=""`,
	}, lines)

	summaries, err := node.Store.Summarize(node.Ctx)
	require.NoError(t, err)
	assert.Equal(t, map[event.State]int{
		"pending": 3, "held": 1, "delivered": 1, "dead": 1, "duplicate": 1, "filtered": 1, "discarded": 1,
	}, summaries["stripe"].Counts)
	assert.True(t, summaries["github"].Settings.Paused)
	var leaked bool
	const findToken = "SELECT bool_or(position('fixtureToken' IN value) > 0) FROM postern_values"
	require.NoError(t, d.connect().QueryRow(node.Ctx, findToken).Scan(&leaked))
	assert.False(t, leaked)

	for _, record := range node.ExportAll() {
		found, err := node.Store.Find(node.Ctx, record.Event.Identity.IDs[0])
		require.NoError(t, err)
		assert.Equal(t, record.Event.Seq, found.Event.Seq, "the duplicate key of %s", record.Event.ID)
	}

	queue := event.QueueID{Endpoint: "stripe", Target: event.DefaultTarget}
	for _, id := range []string{"evt_first", "evt_second"} {
		leases, err := storetest.Await(node.Ctx, node.Store, queue, storetest.Everything)
		require.NoError(t, err)
		require.Len(t, leases, 1)
		assert.Contains(t, string(leases[0].Message.Body), id)
		node.Conclude(leases[0], event.Delivered)
	}
}

// dumpRows returns the rows of every table, in a fixed order.
func (d *database) dumpRows() map[string][]string {
	connection, ctx := d.connect(), d.t.Context()
	collectStrings := func(sql string) []string {
		rows, _ := connection.Query(ctx, sql) // the rows repeat any error
		values, err := pgx.CollectRows(rows, pgx.RowTo[string])
		require.NoError(d.t, err)
		return values
	}
	rowsByTable := map[string][]string{}
	for _, name := range collectStrings("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()") {
		rowsByTable[name] = collectStrings("SELECT whole::text FROM " + name + " AS whole ORDER BY 1")
	}
	return rowsByTable
}

func TestInterruptedMigrationRunsAgain(t *testing.T) {
	// Each statement, while it is not committed, blocks the migration.
	blockers := map[string]string{
		"first statement": "LOCK postern_endpoints",
		"last statement":  "CREATE TABLE postern_deliveries_unfinished ()",
	}
	for _, fixture := range []string{"schema1", "schema2"} {
		for position, statement := range blockers {
			t.Run(fixture+"/"+position, func(t *testing.T) {
				t.Parallel()
				checkInterruptedMigration(t, fixture, statement)
			})
		}
	}
}

func checkInterruptedMigration(t *testing.T, fixture, blockingStatement string) {
	d := loadFixture(t, fixture)
	before := d.dumpRows()
	blocker := d.connect()
	_, err := blocker.Exec(t.Context(), "BEGIN; "+blockingStatement)
	require.NoError(t, err)
	node := d.node()
	require.Eventually(t, func() (isBlocking bool) {
		const findBlocked = `SELECT EXISTS (
			SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)))`
		return blocker.QueryRow(t.Context(), findBlocked).Scan(&isBlocking) == nil && isBlocking
	}, time.Minute, 5*time.Millisecond)
	node.Restart(func() {
		require.NoError(t, blocker.Close(t.Context()))
		assert.Equal(t, before, d.dumpRows(), "the interrupted migration must change nothing")
	})

	uninterrupted := loadFixture(t, fixture).node()
	assert.Equal(t, uninterrupted.ExportAll(), node.ExportAll())
	expectedCounts, err := uninterrupted.Store.Count(node.Ctx)
	require.NoError(t, err)
	counts, err := node.Store.Count(node.Ctx)
	require.NoError(t, err)
	assert.Equal(t, expectedCounts, counts)
}

func TestNodeOnSchema1CannotWrite(t *testing.T) {
	t.Parallel()
	d := loadFixture(t, "schema1")
	d.node().Summary()
	for _, column := range []string{"held FROM postern_events", "paused FROM postern_endpoints"} {
		require.ErrorContains(t, pgtest.Exec(t.Context(), d.url, "SELECT "+column), "does not exist")
	}
}

// schema2Statements has a statement from each kind of transaction in which the release with schema 2 writes, with
// constants for parameters. Only its renewal of reservations is left out, which changes no event and stays valid.
var schema2Statements = map[string]string{
	"begin any batch of admissions, settlements, updates or expiries": `
		SELECT seq, endpoint, id, order_key, state, type, received, finished, has_body, event FROM postern_events
		WHERE seq = ANY ('{}'::bigint[] || ARRAY(SELECT seq FROM postern_keys WHERE key = ANY ('{}')))
		ORDER BY seq FOR UPDATE`,
	"commit a new event": `
		INSERT INTO postern_events (seq, endpoint, id, order_key, state, type, received, finished, has_body, event)
		VALUES (100, 'stripe', 'evt_new', 0, 'pending', '', 1, 0, true, '')`,
	"commit a changed event":  `UPDATE postern_events SET state = 'delivered', finished = 1 WHERE seq = 11`,
	"claim":                   `UPDATE postern_lanes SET token = 1, attempting = head WHERE endpoint = 'stripe'`,
	"advance":                 `UPDATE postern_lanes SET wake = coalesce((SELECT min(due) FROM postern_queue), 0)`,
	"renew leases":            `UPDATE postern_lanes SET expires = now()`,
	"delete empty partitions": `DELETE FROM postern_lanes WHERE head IS NULL`,
	"configure": `INSERT INTO postern_endpoints (endpoint) VALUES ('stripe')
		ON CONFLICT (endpoint) DO UPDATE SET endpoint = excluded.endpoint RETURNING settings`,
	"save traffic": `INSERT INTO postern_endpoints AS p (endpoint, traffic) VALUES ('stripe', '')
		ON CONFLICT (endpoint) DO UPDATE SET traffic = ''`,
	"fold counts": `WITH folded AS (DELETE FROM postern_counts WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM postern_counts WHERE (endpoint, state) IN (
				SELECT endpoint, state FROM postern_counts GROUP BY endpoint, state HAVING count(*) > 1)
			FOR UPDATE SKIP LOCKED)) RETURNING *)
		INSERT INTO postern_counts SELECT endpoint, state, 1, sum(count) FROM folded
		GROUP BY endpoint, state HAVING sum(count) <> 0
		ON CONFLICT (endpoint, state, shard) DO UPDATE SET count = postern_counts.count + excluded.count`,
}

func TestNodeOnSchema2CannotWrite(t *testing.T) {
	t.Parallel()
	d, ctx := loadFixture(t, "schema2"), t.Context()
	// The old node's connection outlives the migration, and so do its prepared statements.
	oldNode := d.connect()
	for name, sql := range schema2Statements {
		_, err := oldNode.Prepare(ctx, name, sql)
		require.NoError(t, err, name)
		_, err = oldNode.Exec(ctx, "BEGIN; "+sql+"; ROLLBACK")
		require.NoError(t, err, name)
	}
	d.node().Summary()
	for name, sql := range schema2Statements {
		var serverErr *pgconn.PgError
		_, err := oldNode.Exec(ctx, name)
		require.ErrorAs(t, err, &serverErr, "%s, prepared", name)
		require.ErrorAs(t, pgtest.Exec(ctx, d.url, sql), &serverErr, name)
	}
}
