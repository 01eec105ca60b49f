package postgres

import (
	"bytes"
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/caddy-postern/postern/internal/store"
)

// GetValue implements store.KeyValue.
func (s *Store) GetValue(ctx context.Context, key string) ([]byte, error) {
	found, err := collect(ctx, s, pgx.RowTo[[]byte], "SELECT value FROM postern_values WHERE key = $1", []byte(key))
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// ListValues implements store.KeyValue.
func (s *Store) ListValues(ctx context.Context, prefix string) (map[string][]byte, error) {
	type entry struct{ Key, Value []byte }
	entries, err := collect(ctx, s, pgx.RowToStructByPos[entry],
		"SELECT key, value FROM postern_values WHERE key >= $1 AND key < $2", []byte(prefix), []byte(prefix+"\xff"))
	values := make(map[string][]byte, len(entries))
	for _, found := range entries {
		values[string(found.Key)] = found.Value
	}
	return values, err
}

// UpdateValue implements store.KeyValue. It holds no lock, and starts again if another node has written meanwhile.
func (s *Store) UpdateValue(ctx context.Context, key string, change func([]byte) []byte) error {
	for {
		before, err := s.GetValue(ctx, key)
		if err != nil {
			return err
		}
		after := change(before)
		if bytes.Equal(before, after) {
			return nil
		}
		swapped, err := s.compareAndSwap(ctx, []byte(key), before, after)
		if queue, isPause := store.ParsePauseKey(key); isPause && swapped {
			s.signals.publish(queue, queueChange{isClaimable: true})
		}
		if swapped || err != nil {
			return err
		}
	}
}

func (s *Store) compareAndSwap(ctx context.Context, key, before, after []byte) (swapped bool, err error) {
	queries := begin()
	var query *pgx.QueuedQuery
	switch {
	case len(before) == 0:
		query = queries.Queue("INSERT INTO postern_values VALUES ($1, $2) ON CONFLICT DO NOTHING", key, after)
	case len(after) == 0:
		query = queries.Queue("DELETE FROM postern_values WHERE key = $1 AND value = $2", key, before)
	default:
		query = queries.Queue("UPDATE postern_values SET value = $3 WHERE key = $1 AND value = $2", key, before, after)
	}
	query.Exec(func(tag pgconn.CommandTag) error {
		swapped = tag.RowsAffected() > 0
		return nil
	})
	queries.Queue("COMMIT")
	err = s.use(
		ctx,
		func(ctx context.Context, pool *pgxpool.Pool) error { return pool.SendBatch(ctx, queries).Close() },
	)
	return swapped && err == nil, err
}
