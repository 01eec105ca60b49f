// Package postgres is the store for several nodes, in PostgreSQL. It keeps no
// state in a session, so it works behind a transaction pooler.
package postgres

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/internal/groupcommit"
	"github.com/caddy-postern/postern/internal/store/postgres/migrate"
)

const (
	connectTimeout = 3 * time.Second
	// queryTimeout ends the wait for a server that has gone without a word.
	queryTimeout   = 15 * time.Second
	reconnectDelay = 500 * time.Millisecond
	// defaultPoolSize serves the writer, the renewals, and a few claims and readers.
	defaultPoolSize = 8
)

// A Store is a store.Backend in a database.
type Store struct {
	// Immutable once set.
	config *pgxpool.Config
	logger *zap.Logger
	writes *groupcommit.Queue[write]
	// leaseDuration is how long a lease or a reservation lasts unless it is renewed.
	leaseDuration time.Duration
	// stallTimeout is the constant of the same name, except in tests.
	stallTimeout time.Duration

	signals *signals
	held    renewals
	contact contact
	damage  damageReport
	// unfolded is whether this node has added to the counts since it last folded them.
	unfolded atomic.Bool
	// tablesGone is sent to when a query finds a table missing.
	tablesGone chan struct{}

	mu sync.Mutex
	// pool is nil until the schema is in place.
	pool    *pgxpool.Pool
	lastErr error
}

// New returns a store that does not connect until it is started.
func New(config *Config, logger *zap.Logger) *Store {
	s := &Store{
		config: config.pool.Copy(), logger: logger, writes: groupcommit.New[write](),
		leaseDuration: leaseDuration, stallTimeout: stallTimeout,
		signals:    newSignals(),
		held:       renewals{leases: map[leaseRef]struct{}{}, reservations: map[int64]struct{}{}},
		contact:    contact{back: make(chan struct{}, 1)},
		tablesGone: make(chan struct{}, 1),
	}
	// A pooler may hand a notification to any connection.
	s.config.ConnConfig.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) { s.signals.receive(n.Payload) }
	return s
}

// Start implements store.Backend.
func (s *Store) Start() { s.writes.Start(s.run) }

// Close implements store.Backend. It hands back its leases, so that other nodes need not wait for them.
func (s *Store) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	_ = s.release(ctx, 0, s.held.listLeases()...) // they expire otherwise
	s.writes.Close()
	return nil
}

// GetFreeSpace implements store.Backend. The database's disk is its own to watch.
func (s *Store) GetFreeSpace() (*int64, error) { return nil, nil }

func (s *Store) run(markTried func()) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		// A migration can take long, and a query to a frozen server as long as its timeout.
		<-s.writes.Closing
		cancel()
	}()
	// This only reads the config; connections are made as they are needed.
	pool, err := pgxpool.NewWithConfig(ctx, s.config)
	for {
		if pool != nil {
			err = migrateSchema(ctx, pool)
		}
		if err == nil {
			break
		}
		s.recordResult(err)
		markTried()
		if !s.writes.Refuse(reconnectDelay, err) {
			if pool != nil {
				pool.Close()
			}
			return
		}
	}
	s.mu.Lock()
	s.pool, s.lastErr = pool, nil
	s.mu.Unlock()
	s.contact.recordAnswer()
	s.logger.Info("store is open")
	markTried()

	var background sync.WaitGroup
	background.Go(func() { s.listen(ctx) })
	background.Go(func() { s.announce(ctx) })
	background.Go(func() { s.renew(ctx) })
	background.Go(func() { s.poll(ctx) })
	background.Go(func() { s.restoreTables(ctx) })
	s.serveWrites()
	cancel()
	background.Wait()
	pool.Close()
}

// migrateSchema has no timeout, since a migration rewrites every event.
func migrateSchema(ctx context.Context, pool *pgxpool.Pool) error {
	return groupcommit.CatchPanic(func() error {
		return pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, transactionSettings); err != nil {
				return err
			}
			return migrate.Run(ctx, tx)
		})
	})
}

// IsShared implements store.Queue.
func (s *Store) IsShared() bool { return true }

const undefinedTable = "42P01"

// restoreTables makes the tables again if they are dropped.
func (s *Store) restoreTables(ctx context.Context) {
	for {
		select {
		case <-s.tablesGone:
			s.damage.add("Tables were dropped while Postern was running, and the events in them are lost.")
			if err := migrateSchema(ctx, s.pool); err != nil {
				s.damage.add("Tables were dropped while Postern was running: " + err.Error() + ".")
			}
		case <-ctx.Done():
			return
		}
	}
}

// recordResult logs a change in whether the database can be used.
func (s *Store) recordResult(lastErr error) {
	if lastErr == nil {
		s.contact.recordAnswer()
	} else if pgErr, ok := errors.AsType[*pgconn.PgError](lastErr); ok && pgErr.Code == undefinedTable {
		select {
		case s.tablesGone <- struct{}{}:
		default:
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case lastErr == nil && s.lastErr != nil:
		s.logger.Info("store is open")
	case lastErr != nil && s.lastErr == nil:
		s.logger.Error("store is unavailable", zap.Error(lastErr))
		if s.pool != nil {
			// Its other connections have most likely broken too.
			go s.pool.Reset()
		}
	}
	s.lastErr = lastErr
}

// use runs queries within the time limit. Any error of theirs means that the store is unavailable.
func (s *Store) use(caller context.Context, query func(context.Context, *pgxpool.Pool) error) error {
	if err := s.writes.WaitForFirstTry(caller); err != nil {
		return err
	}
	s.mu.Lock()
	pool, err := s.pool, s.lastErr
	s.mu.Unlock()
	if pool != nil {
		ctx, cancel := context.WithTimeout(caller, queryTimeout)
		defer cancel()
		err = query(ctx, pool)
		if caller.Err() == nil {
			s.recordResult(err)
		}
	}
	if err != nil {
		return store.Unavailable(err)
	}
	return nil
}

// collect returns a query's rows, each read by scan.
func collect[T any](
	ctx context.Context,
	s *Store,
	scan pgx.RowToFunc[T],
	sql string,
	arguments ...any,
) (all []T, err error) {
	err = s.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
		rows, _ := pool.Query(ctx, sql, arguments...) // the rows repeat any error
		all, err = pgx.CollectRows(rows, scan)
		return err
	})
	return all, err
}

var _ store.Backend = (*Store)(nil)
