package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"go.uber.org/zap"
)

const (
	// transactionMark is an advisory lock that Postern's transactions share, and are
	// known by: a pooler's sessions serve anybody, and the URL may set application_name.
	transactionMark = "8101820098873224"
	// stallTimeout is how long a transaction may wait for its node while another waits for it.
	stallTimeout = 4 * time.Second
	// stallCheck is how often a commit that is taking long looks for the cause.
	stallCheck = 250 * time.Millisecond

	insufficientPrivilege = "42501"
)

// endStalled rolls back the transactions of nodes that froze or vanished in the
// middle of a batch. The server counts those as active, so none of its timeouts
// applies. One that holds nobody up may just be on a slow link, and gets as long as
// its node would wait. It must go then too, since claims step over locked partitions.
func (s *Store) endStalled(ctx context.Context) {
	rows, _ := s.pool.Query(
		ctx,
		`SELECT pid, application_name, pg_terminate_backend(pid) FROM pg_stat_activity AS stalled
		WHERE datname = current_database() AND xact_start IS NOT NULL AND wait_event IN ('ClientRead', 'ClientWrite')
		AND CASE WHEN state_change < now() - $1::interval THEN
			pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1
				AND (classid::bigint << 32 | objid::bigint) = `+transactionMark+`)
			AND (state_change < now() - $2::interval OR pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_locks WHERE NOT granted))
		END`,
		s.stallTimeout,
		queryTimeout,
	) // the rows repeat any error
	var pid int
	var name string
	_, err := pgx.ForEachRow(rows, []any{&pid, &name, nil}, func() error {
		s.logger.Warn(
			"ended the transaction of a node that has stalled",
			zap.Int("backend_pid", pid),
			zap.String("application_name", name),
		)
		return nil
	})
	// Any other failure is an outage, which the store's other queries report.
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == insufficientPrivilege {
		s.logger.Error(
			"cannot end the transaction of a node that has stalled; give every node the same role",
			zap.Error(err),
		)
	}
}

// guardCommit keeps stalled nodes out of the way of a commit, until ctx ends.
func (s *Store) guardCommit(ctx context.Context) (stop func() bool) {
	return time.AfterFunc(stallCheck, func() {
		for ctx.Err() == nil {
			s.endStalled(ctx)
			select {
			case <-time.After(stallCheck):
			case <-ctx.Done():
			}
		}
	}).Stop
}
