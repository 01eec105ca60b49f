package pgtest

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
)

// OpenSnapshot holds a snapshot, as pg_dump does, so that no row that dies before its release can be cleaned up.
func OpenSnapshot(ctx context.Context, address string) (release func() error, err error) {
	connection, err := pgx.Connect(ctx, address)
	if err != nil {
		return nil, err
	}
	release = func() error { return connection.Close(context.WithoutCancel(ctx)) }
	if _, err := connection.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT 1"); err != nil {
		return nil, errors.Join(err, release())
	}
	return release, nil
}

// TableBytes returns the size of a database's own tables, with their indexes.
func TableBytes(ctx context.Context, address string) (size int64, err error) {
	connection, err := pgx.Connect(ctx, address)
	if err != nil {
		return 0, err
	}
	err = connection.QueryRow(
		ctx,
		"SELECT coalesce(sum(pg_total_relation_size(relid)), 0)::bigint FROM pg_stat_user_tables",
	).Scan(
		&size,
	)
	return size, errors.Join(err, connection.Close(ctx))
}
