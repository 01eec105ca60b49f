package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// channel carries announcements of changed queues.
const channel = "postern"

// announceInterval is the least time between a node's announcements. Changes meanwhile share the next.
const announceInterval = 25 * time.Millisecond

// announce tells the other nodes of changed queues, in transactions of its own. One that notifies holds a lock
// of the whole cluster until its commit is on disk, so inside the writes it would make all nodes commit in turn.
func (s *Store) announce(ctx context.Context) {
	for {
		select {
		case <-s.signals.hasUnannounced:
		case <-ctx.Done():
			return
		}
		queryCtx, cancel := context.WithTimeout(ctx, queryTimeout)
		// After a failure, the other nodes find the work at their next poll.
		_, _ = s.pool.Exec(
			queryCtx,
			"SELECT pg_notify($1, payload) FROM unnest($2::text[]) AS payload",
			channel,
			s.signals.takeAnnouncements(),
		)
		cancel()
		select {
		case <-time.After(announceInterval):
		case <-ctx.Done():
			return
		}
	}
}

// listen passes other nodes' announcements on. They only save time, so its failures are not reported.
func (s *Store) listen(ctx context.Context) {
	for {
		if pooled, err := s.listenOnce(ctx); pooled || (err != nil && ctx.Err() != nil) {
			return
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return
		}
	}
}

// listenOnce does not listen behind a pooler, which could not pass announcements on and would log each one.
func (s *Store) listenOnce(ctx context.Context) (pooled bool, err error) {
	config := s.config.ConnConfig.Copy()
	if err := s.config.BeforeConnect(ctx, config); err != nil {
		return false, err
	}
	connection, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return false, err
	}
	defer func() { _ = connection.Close(ctx) }() // it only listened
	if pooled, err := isPooled(ctx, connection); pooled || err != nil {
		return pooled, err
	}
	for _, err = connection.Exec(ctx, "LISTEN "+channel); err == nil; {
		err = connection.PgConn().WaitForNotification(ctx)
	}
	return false, err
}
