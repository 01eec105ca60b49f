package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// planLifetime is short because a queue swings between empty and huge faster than statistics follow.
const planLifetime = time.Second

// plannedAt is the key of when a connection's plans were last discarded. Only a direct connection has it.
const plannedAt = "planned at"

// isPooled reports whether the connection goes through a pooler, which gives its clients a process ID of its own making.
func isPooled(ctx context.Context, connection *pgx.Conn) (bool, error) {
	var backend uint32
	err := connection.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&backend)
	return err == nil && backend != connection.PgConn().PID(), err
}

// allowPreparing marks a new connection if it has a session of its own, which named statements need.
func allowPreparing(ctx context.Context, connection *pgx.Conn) error {
	pooled, err := isPooled(ctx, connection)
	if err == nil && !pooled {
		connection.PgConn().CustomData()[plannedAt] = time.Now()
	}
	return err
}

// sendPrepared is for the statements that every event runs. Parsing and planning them takes longer than running them.
func sendPrepared(ctx context.Context, connection *pgx.Conn, queries *pgx.Batch) error {
	data := connection.PgConn().CustomData()
	if planned, direct := data[plannedAt].(time.Time); direct {
		if time.Since(planned) > planLifetime {
			if _, err := connection.Exec(ctx, "DISCARD PLANS"); err != nil {
				return err
			}
			data[plannedAt] = time.Now()
		}
		for _, query := range queries.QueuedQueries {
			// pgx uses a statement whose name is its text, and prepares each only once.
			if _, err := connection.Prepare(ctx, query.SQL, query.SQL); err != nil {
				return err
			}
		}
	}
	return connection.SendBatch(ctx, queries).Close()
}

// usePrepared is sendPrepared on any connection, within the time limit.
func (s *Store) usePrepared(ctx context.Context, queries *pgx.Batch) error {
	return s.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
		return pool.AcquireFunc(
			ctx,
			func(connection *pgxpool.Conn) error { return sendPrepared(ctx, connection.Conn(), queries) },
		)
	})
}
