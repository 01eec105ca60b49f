package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/embedded/migrate"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// A database is the store's files while they are open.
type database struct {
	// Immutable once the database is open.
	log    *segmentlog.Log
	index  *index.Index
	logEnd *logEndFile
	damage *damageReport

	values   valueMap
	messages messageCache

	// writing is held for each batch and each other use of the log that it must serialise. It guards the fields below.
	writing sync.Mutex
	// failed is set when a batch has, after which the log may hold more than the index.
	failed bool
	// forgottenCount counts the rows deleted since the index was last compacted.
	forgottenCount int
	// needsErasure is whether a payload or a row has been dropped since the last sweep.
	needsErasure bool
}

// errFormat1Copied means that the log now holds all that a format 1 index did, so that a new index can replace it.
var errFormat1Copied = errors.New("the store is being upgraded from format 1")

func (s *Store) getIndexDir() string    { return filepath.Join(s.location.dir(), "index") }
func (s *Store) getSegmentsDir() string { return filepath.Join(s.location.dir(), "segments") }

// openDatabase rebuilds the index if it is damaged. corruption, if not nil, says that it is.
func (s *Store) openDatabase(corruption error) (*database, error) {
	if _, err := s.disk.checkWorkingSpace(); err != nil {
		return nil, err
	}
	var db *database
	err := corruption
	if err == nil {
		db, err = s.openFiles(s.resume)
	}
	if errors.Is(err, index.ErrCorrupt) || errors.Is(err, errFormat1Copied) {
		db, err = s.rebuild(err)
	}
	if err != nil {
		return nil, err
	}
	if err := migrate.Finish(s.location.dir(), s.getIndexDir()); err != nil {
		s.logger.Warn("deleting the files of an older format", zap.Error(err))
	}
	if err := s.disk.ensureBallast(); err != nil {
		s.logger.Warn("making the ballast", zap.Error(err))
	}
	return db, nil
}

// openFiles opens the log and the index, has catchUp bring the index up to date, and loads the scheduler.
func (s *Store) openFiles(catchUp func(*database) error) (*database, error) {
	log, err := segmentlog.Open(s.getSegmentsDir())
	if err != nil {
		return nil, err
	}
	// A power cut can tear one write-ahead log and spare the next, which would leave a gap.
	// The log has all that they do, unless it is of format 1.
	mayBeFormat1 := log.LastUnmarked() > 0 && !migrate.IsFinished(s.location.dir())
	if names := s.listWriteAheadLogs(); len(names) > 1 && !mayBeFormat1 && len(log.Sizes()) > 0 {
		for _, name := range names[1:] {
			if err := os.Remove(name); err != nil {
				return nil, errors.Join(err, log.Close())
			}
		}
	}
	db := &database{log: log, damage: s.damage, values: valueMap{entries: map[string]valueEntry{}}, needsErasure: true}
	db.index, err = index.Open(index.Options{Dir: s.getIndexDir(), Logger: s.logger, PrepareWrite: s.prepareIndexWrite})
	if err != nil {
		return nil, err
	}
	db.logEnd, err = openLogEndFile(s.location.dir())
	if err != nil {
		return nil, errors.Join(err, db.index.Close())
	}
	err = catchUp(db)
	if err == nil {
		db.checkSegments()
		err = errors.Join(s.measureDatabase(db), s.loadScheduler(db))
	}
	if err != nil {
		return nil, errors.Join(err, db.close())
	}
	return db, nil
}

func (s *Store) listWriteAheadLogs() []string {
	names, _ := fs.Glob(os.DirFS(s.getIndexDir()), "*.mem") // the pattern is valid
	for i, name := range names {
		names[i] = filepath.Join(s.getIndexDir(), name)
	}
	return names
}

// prepareIndexWrite keeps Badger from a full disk. Its write-ahead log is a sparse
// file behind a memory map, where a page that finds no space raises SIGBUS.
func (s *Store) prepareIndexWrite() error {
	if _, err := s.disk.checkWorkingSpace(); err != nil {
		return err
	}
	for _, name := range s.listWriteAheadLogs() {
		if err := allocateHoles(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w: %w", errDiskFull, err)
		}
	}
	return nil
}

// measureDatabase tells the disk guard how much space the database may still need.
func (s *Store) measureDatabase(db *database) error {
	size, err := db.index.MeasureSize()
	_, pendingCount := db.index.CountRows()
	s.disk.indexBytes.Store(size)
	s.disk.pendingCount.Store(int64(pendingCount))
	return err
}

// checkSegments reports the files that rows refer to and that are missing or cut short.
func (db *database) checkSegments() {
	for segment, usage := range db.index.GetUsages() {
		db.log.SkipPast(segment)
		if db.log.Sizes()[segment] < usage.LiveBytes {
			db.reportShortSegment(segment)
		}
	}
}

func (db *database) reportShortSegment(segment uint32) {
	db.damage.add(
		fmt.Sprintf(
			"Segment %d is missing or cut short. Events that were still to be delivered from it become dead.",
			segment,
		),
	)
}

// loadScheduler fills the queues from the index. It reads several blocks at once, since this is most of a start with a backlog.
func (s *Store) loadScheduler(db *database) error {
	const blocksAtOnce = 32
	s.scheduler.Reset()
	for key, value := range db.values.list(store.PausePrefix) {
		s.applyPause(key, value)
	}
	now := event.Now()
	pendingBlocks := db.index.FindBlocks(func(_ index.BlockInfo, class index.Class) bool {
		return event.HasState(class.TargetStates, "", event.Pending)
	})
	for blocks := range slices.Chunk(pendingBlocks, blocksAtOnce) {
		var readers errgroup.Group
		changes := make([][]event.QueueChange, len(blocks))
		for i, block := range blocks {
			readers.Go(func() (err error) {
				changes[i], err = db.index.ListQueued(block.ID, now)
				return err
			})
		}
		if err := readers.Wait(); err != nil {
			return err
		}
		for _, blockChanges := range changes {
			s.scheduler.Apply(blockChanges, now)
		}
	}
	return nil
}

// flushIfIntact spares the next start a replay of the log.
func (db *database) flushIfIntact() error {
	if db.index.Corrupt().Err() == nil && db.index.Exists() {
		return db.index.Flush()
	}
	return nil
}

func (db *database) close() error {
	return errors.Join(db.log.Close(), db.logEnd.file.Close(), db.index.Close())
}
