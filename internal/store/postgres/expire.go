package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// Expire implements store.Maintenance. One node at a time does it, in small transactions, and PostgreSQL's vacuum frees the space.
func (s *Store) Expire(ctx context.Context, now event.Time) error {
	unlock, err := s.Lock(ctx, "expire")
	if errors.Is(err, store.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	settings, err := store.ListSettings(ctx, s)
	if err != nil {
		return err
	}
	counts, err := s.Count(ctx)
	if err != nil {
		return err
	}
	for facet := range counts {
		if facet != (store.Facet{Endpoint: facet.Endpoint}) {
			continue
		}
		for _, hasBody := range []bool{true, false} {
			if err := s.expireEvents(
				ctx,
				facet.Endpoint,
				settings[facet.Endpoint].Retention,
				hasBody,
				now,
			); err != nil {
				return err
			}
		}
	}
	return s.deleteAbandoned(ctx)
}

func (s *Store) expireEvents(
	ctx context.Context,
	endpoint string,
	retention event.Retention,
	hasBody bool,
	now event.Time,
) error {
	for {
		events, err := collect(ctx, s, s.scanEvent, "SELECT "+eventColumns+` FROM (SELECT * FROM postern_events
			WHERE endpoint = $1 AND has_body = $2 AND finished > 0 AND finished <= $3 ORDER BY finished LIMIT $4) AS e`+joinDeliveries,
			endpoint, hasBody, int64(now.Add(-retention.Period(hasBody))), maxBatchWrites)
		var writes []write
		var forgottenUntil event.Time
		for _, e := range events {
			bodyExpired, allExpired := retention.Expired(e, now)
			if bodyExpired || allExpired {
				writes = append(writes, newExpiryWrite(e, retention, now))
			}
			if allExpired {
				forgottenUntil = max(forgottenUntil, e.Origin())
			}
		}
		if err == nil && forgottenUntil != 0 {
			err = store.RecordForgotten(ctx, s, endpoint, forgottenUntil)
		}
		if err == nil {
			err = s.writes.Submit(ctx, writes...)
		}
		if err != nil || len(events) < maxBatchWrites || len(writes) == 0 {
			return err
		}
	}
}

// newExpiryWrite looks at the event again: a replay may have come since it was found.
func newExpiryWrite(found *event.Event, retention event.Retention, now event.Time) write {
	var keys keySet
	if _, allExpired := retention.Expired(found, now); allExpired {
		keys = listKeys(found)
	}
	return write{seq: found.Seq, keys: keys, apply: func(b *batch) error {
		stored := b.getEvent(found.Seq)
		if stored == nil {
			return nil
		}
		if bodyExpired, allExpired := retention.Expired(stored, now); allExpired {
			b.after[stored.Seq] = nil
			for _, key := range keys.read {
				if b.keys[key] == stored.Seq {
					b.keys[key] = 0
				}
			}
		} else if bodyExpired {
			changed := stored.Clone()
			changed.HasBody = false
			b.putEvent(changed)
		}
		return nil
	}}
}

// deleteAbandoned deletes what dead nodes left behind, and no event will come to clear.
func (s *Store) deleteAbandoned(ctx context.Context) error {
	return s.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
		queries := begin()
		queries.Queue(`DELETE FROM postern_reservations WHERE key IN (
			SELECT key FROM postern_reservations WHERE expires < now() - interval '1 h' FOR UPDATE SKIP LOCKED)`)
		queries.Queue(`DELETE FROM postern_partitions WHERE (endpoint, target, partition_key) IN (
			SELECT endpoint, target, partition_key FROM postern_partitions
			WHERE head IS NULL AND expires < now() - interval '1 h' FOR UPDATE SKIP LOCKED)`)
		queries.Queue("COMMIT")
		return pool.SendBatch(ctx, queries).Close()
	})
}
