// Package embedded is the store in a directory. Package segmentlog is its record, so one sync makes a
// batch durable. Package index finds events in that log, and package scheduler orders their deliveries.
// Both are derived from the log, and are made again from it when they are lost.
package embedded

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/embedded/scheduler"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
	"github.com/caddy-postern/postern/internal/store/internal/groupcommit"
)

// A store that will not open is tried again at these intervals, doubling.
const (
	firstReopenDelay = 100 * time.Millisecond
	lastReopenDelay  = 5 * time.Second
)

// Options configure a Store.
type Options struct {
	// Dir is created if needed. One directory serves one process.
	Dir string
	// FormerDir, if set, is where the store may be now. It is moved to Dir, or
	// stays if Dir is on another file system, which might not last.
	FormerDir string
	Logger    *zap.Logger
}

// A Store is a store.Backend in a directory. It outlives the database
// inside it, which it closes and opens again after any failed write.
type Store struct {
	// Immutable once set.
	location  *location
	logger    *zap.Logger
	writes    *groupcommit.Queue[write]
	scheduler *scheduler.Scheduler
	disk      *diskGuard
	damage    *damageReport
	syncLog   func(*segmentlog.Log) error // replaced in tests, to fail
	// markTried ends the wait of the first callers. It is set when the store starts.
	markTried func()

	reservations reservations
	waiters      waiters
	sweep        sweep

	// Readers hold mu for as long as they use db.
	mu      sync.RWMutex
	db      *database
	openErr error // why db is nil
}

// New returns a store that touches nothing until it is started.
func New(options Options) *Store {
	logger, location := options.Logger, newLocation(options.Dir, options.FormerDir)
	return &Store{
		location:  location,
		logger:    logger,
		disk:      &diskGuard{location: location, logger: logger, measure: measureFreeSpace},
		damage:    &damageReport{location: location, logger: logger},
		syncLog:   (*segmentlog.Log).Sync,
		writes:    groupcommit.New[write](),
		scheduler: scheduler.New(),

		reservations: reservations{taken: map[dedupe.Key]bool{}, queuing: map[dedupe.Key]bool{}},
		waiters:      waiters{all: map[*waiter]struct{}{}},
		sweep:        sweep{erasedBytes: map[uint32]int64{}},
	}
}

// Start implements store.Backend.
func (s *Store) Start() { s.writes.Start(s.run) }

// Close implements store.Backend.
func (s *Store) Close() error {
	s.writes.Close()
	return nil
}

// run owns the database: it opens it, writes to it, and closes it.
func (s *Store) run(markTried func()) {
	s.markTried = markTried
	var loggedErr string
	var corruption error
	for delay := firstReopenDelay; ; delay = min(2*delay, lastReopenDelay) {
		var db *database
		unlock, err := s.lockDir()
		if err == nil {
			err = groupcommit.CatchPanic(func() (err error) {
				db, err = s.openDatabase(corruption)
				return err
			})
		}
		s.replaceDatabase(db, err)
		markTried()
		if err == nil {
			s.logger.Info("store is open", zap.String("dir", s.location.dir()))
			delay, loggedErr, corruption = firstReopenDelay, "", nil
			err = s.serveWrites(db)
			s.replaceDatabase(nil, err)
		}
		if !errors.Is(err, groupcommit.ErrClosed) && err.Error() != loggedErr {
			loggedErr = err.Error()
			s.logger.Error("store is unavailable", zap.String("dir", s.location.dir()), zap.Error(err))
		}
		if db != nil {
			s.closeDatabase(db)
			if errors.Is(err, segmentlog.ErrDeleted) {
				s.damage.add(
					"The store's files were deleted or replaced while it was running. Events that were waiting in them are lost.",
				)
			}
			if errors.Is(err, index.ErrCorrupt) {
				corruption = err
			}
		}
		unlock()
		if errors.Is(err, groupcommit.ErrClosed) || !s.writes.Refuse(delay, err) {
			return
		}
	}
}

// closeDatabase waits for free space, because closing writes a table. If the store
// is stopping and there is none, the files are left as a crash would leave them.
func (s *Store) closeDatabase(db *database) {
	for {
		_, err := s.disk.checkWorkingSpace()
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			break
		}
		if !s.writes.Refuse(time.Second, err) {
			s.logger.Warn("store was left open, which loses nothing", zap.Error(err))
			return
		}
	}
	if err := errors.Join(groupcommit.CatchPanic(db.flushIfIntact), db.close()); err != nil {
		s.logger.Error("store did not close cleanly", zap.Error(err))
	}
}

func (s *Store) replaceDatabase(db *database, openErr error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.db, s.openErr = db, openErr
}

// view runs read with the database held open. No bytes that it finds a reference to are erased meanwhile.
func (s *Store) view(ctx context.Context, read func(*database) error) error {
	if err := s.writes.WaitForFirstTry(ctx); err != nil {
		return err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.db == nil {
		return store.Unavailable(s.openErr)
	}
	return read(s.db)
}

var _ store.Backend = (*Store)(nil)
