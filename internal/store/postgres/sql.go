package postgres

import (
	"github.com/jackc/pgx/v5"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/store"
)

// transactionSettings keep a node that freezes between batches from holding its locks, and a
// server that is set to commit asynchronously from losing what was acknowledged.
const transactionSettings = `SELECT set_config('idle_in_transaction_session_timeout', '4s', true),
	set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true)`

// planSettings keep the planner from scanning tables that were empty when it last
// looked, and from planning a prepared statement again for each set of values.
const planSettings = `set_config('enable_seqscan', 'off', true), set_config('enable_hashjoin', 'off', true),
	set_config('enable_mergejoin', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true)`

func begin() *pgx.Batch {
	queries := &pgx.Batch{}
	queries.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	queries.Queue(transactionSettings + ", " + planSettings + ", pg_advisory_xact_lock_shared(" + transactionMark + ")")
	return queries
}

// A table gathers the rows for one statement, which takes each column as an array.
type table struct {
	sql     string
	columns [][]any
}

func (t *table) add(values ...any) {
	if t.columns == nil {
		t.columns = make([][]any, len(values))
	}
	for i, value := range values {
		t.columns[i] = append(t.columns[i], value)
	}
}

// queue leaves out a statement that has no rows.
func (t *table) queue(queries *pgx.Batch, more ...any) {
	if t.columns == nil {
		return
	}
	queries.Queue(t.sql, append(t.arguments(), more...)...)
}

func (t *table) arguments() (arguments []any) {
	for _, column := range t.columns {
		arguments = append(arguments, column)
	}
	return arguments
}

// leaseColumns is the table that addLease fills.
const leaseColumns = "unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[]) AS lease (endpoint, target, partition_key, lease_id)"

func (t *table) addLease(lease leaseRef) {
	t.add(lease.partition.Endpoint, lease.partition.Target, int64(lease.partition.Key), lease.id)
}

// queueForEach queues a query, and calls visit after scanning each row into targets.
func queueForEach(queries *pgx.Batch, targets []any, visit func() error, sql string, arguments ...any) {
	queries.Queue(sql, arguments...).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, targets, visit)
		return err
	})
}

func toKeyColumn(keys []dedupe.Key) (column [][]byte) {
	for _, key := range keys {
		column = append(column, key[:])
	}
	return column
}

// isPaused returns the condition that a store.PauseKey has a value, given expressions for the endpoint and the target.
func isPaused(endpoint, target string) string {
	prefix := "'" + store.PausePrefix + "' || " + endpoint + " || '/'"
	return "EXISTS (SELECT FROM postern_values WHERE key IN (convert_to(" + prefix + ", 'UTF8'), convert_to(" + prefix + " || " + target + ", 'UTF8')))"
}
