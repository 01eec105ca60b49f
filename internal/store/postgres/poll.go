package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/caddy-postern/postern/internal/event"
)

// pollInterval is how often a node looks for work that nobody announced: an expired
// lease, or behind a pooler, anything of another node's.
const pollInterval = 2 * time.Second

// clockCheckInterval is how often it looks for partitions that were scheduled before the clock was set back.
const clockCheckInterval = time.Minute

func (s *Store) poll(ctx context.Context) {
	for nextClockCheck := time.Now(); ; {
		checkClock := time.Now().After(nextClockCheck)
		// A failure is logged there, and the next poll tries again.
		err := s.use(
			ctx,
			func(ctx context.Context, pool *pgxpool.Pool) error { return s.pollOnce(ctx, pool, checkClock) },
		)
		if err == nil && checkClock {
			nextClockCheck = time.Now().Add(clockCheckInterval)
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return
		}
	}
}

// pollOnce asks about all the queues at once, so that an idle one costs next to nothing.
func (s *Store) pollOnce(ctx context.Context, pool *pgxpool.Pool, checkClock bool) error {
	s.endStalled(ctx)
	// While the server was down nobody could renew a lease, so after a start they first get a moment to.
	var now time.Time
	var settled bool
	err := pool.QueryRow(ctx, "SELECT now(), now() > pg_postmaster_start_time() + interval '5 s'").Scan(&now, &settled)
	if err != nil {
		return err
	}
	s.contact.recordAnswer()
	if settled {
		s.contact.observe(now)
	}
	queries := &pgx.Batch{}
	if s.unfolded.Swap(false) {
		foldCounts(queries)
	}
	if checkClock {
		ahead := int64(event.Now().Add(time.Minute))
		queries.Queue(
			`UPDATE postern_partitions SET due = 0, wake = 0, scheduled = 0 WHERE (endpoint, target, partition_key) IN (
			SELECT endpoint, target, partition_key FROM postern_partitions WHERE due > $1 AND scheduled > $1 FOR UPDATE SKIP LOCKED)`,
			ahead,
		)
	}
	// A claim that is woken early sets its own timer.
	if watched := s.signals.listWatched(); watched.columns != nil {
		var id event.QueueID
		queueForEach(queries, []any{&id.Endpoint, &id.Target}, func() error {
			s.signals.wake(id, queueChange{isClaimable: true})
			return nil
		}, `SELECT endpoint, target FROM unnest($1::text[], $2::text[]) AS w (endpoint, target), LATERAL (
				SELECT FROM postern_partitions WHERE (endpoint, target) = (w.endpoint, w.target) AND due <= $3
				AND (lease_id IS NULL OR expires < $4) ORDER BY due LIMIT 1) AS work
			WHERE NOT `+isPaused("w.endpoint", "w.target"),
			append(watched.arguments(), int64(event.Now().Add(pollInterval)), s.contact.getExpiryCutoff())...)
	}
	return pool.SendBatch(ctx, queries).Close()
}
