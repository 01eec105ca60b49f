// Package index finds the embedded store's events by Seq, by duplicate key and by filter. It is derived
// from the log, and written behind it: a change is visible at once from memory, and reaches Badger at the
// next flush. An event that changes several times between two flushes is therefore written once.
package index

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// Format is the version of the index's keys and values, and of the log's records.
const Format = 3

// Options configure an Index.
type Options struct {
	// Dir must exist.
	Dir    string
	Logger *zap.Logger
	// PrepareWrite is called before each write to Badger. An error from it stops the flush, which can be repeated later.
	PrepareWrite func() error
}

// An Index is safe for concurrent use, except that only one goroutine may call Apply.
type Index struct {
	Options
	db *badger.DB
	// corrupt ends when the index proves damaged.
	corrupt     context.Context
	markDamaged context.CancelCauseFunc

	mu      sync.RWMutex
	catalog catalog
	// dirty has the changes since the last flush began. flushing, if not nil, has those of a flush that has not ended.
	dirty, flushing *generation
	checkpoint      Checkpoint
	// snapshot is Badger as the last flush left it. Get changes nothing in a read-only transaction, so readers share it.
	snapshot *badger.Txn
	// cache has decoded rows that are being delivered. Entries are added only while mu is held for reading.
	cacheMu sync.Mutex
	cache   map[uint64]*Row

	// flushMu is held for each write to Badger, and guards the fields below.
	flushMu   sync.Mutex
	format    int
	chunkKeys map[string][]string

	lastScrubbed uint64
}

// A Checkpoint says how much of the log the index reflects. Each flush writes one
// and deletes the previous one, so an index that lost a run of flushes has two.
type Checkpoint struct {
	Number  uint64              `cbor:"1,keyasint"`
	End     segmentlog.Position `cbor:"2,keyasint"`
	NextSeq uint64              `cbor:"3,keyasint"`
	Rows    int                 `cbor:"4,keyasint"`
}

// Open opens Badger and reads the format. Before any other use, an index that is not new needs Load.
func Open(options Options) (*Index, error) {
	db, err := openBadger(options.Dir, options.Logger)
	if err != nil {
		return nil, err
	}
	x := &Index{
		Options: options, db: db, snapshot: db.NewTransaction(false), dirty: newGeneration(),
		catalog: catalog{totals: map[Class]int{}}, checkpoint: Checkpoint{NextSeq: 1}, cache: map[uint64]*Row{},
	}
	x.corrupt, x.markDamaged = context.WithCancelCause(context.Background())
	x.chunkKeys = listChunkKeys(x.snapshot)
	if _, err := GetDecoded(x.snapshot, formatKey, &x.format); err != nil {
		return nil, errors.Join(classifyError(err), x.Close())
	}
	return x, nil
}

// GetFormat returns the one that the index has on disk, or zero if it is new or was never completed.
func (x *Index) GetFormat() int {
	x.flushMu.Lock()
	defer x.flushMu.Unlock()
	return x.format
}

// ViewRaw is for migrations, which read keys that this package does not know.
func (x *Index) ViewRaw(read func(*badger.Txn) error) error { return x.db.View(read) }

// Load reads the blocks and the checkpoint. It returns the extent of each key-value entry's record.
func (x *Index) Load() (values map[string]segmentlog.Extent, err error) {
	values = map[string]segmentlog.Extent{}
	if err := x.load(x.snapshot, values); err != nil {
		return nil, classifyError(err)
	}
	return values, nil
}

func (x *Index) load(txn *badger.Txn, values map[string]segmentlog.Extent) error {
	checkpointCount := 0
	for item := range ScanPrefix(txn, []byte{checkpointPrefix}) {
		checkpointCount++
		if err := DecodeItem(txn, item, &x.checkpoint); err != nil {
			return err
		}
	}
	for item := range ScanPrefix(txn, []byte{valuePrefix}) {
		var extent segmentlog.Extent
		if err := DecodeItem(txn, item, &extent); err != nil {
			return err
		}
		values[string(item.Key()[1:])] = extent
	}
	var unfinished []uint64
	if _, err := GetDecoded(txn, unfinishedKey, &unfinished); err != nil {
		return err
	}
	for item := range ScanPrefix(txn, []byte{blockPrefix}) {
		stored := &block{id: binary.BigEndian.Uint64(item.Key()[1:])}
		if err := DecodeItem(txn, item, stored); err != nil {
			return err
		}
		if !slices.Contains(unfinished, stored.id) {
			x.catalog.appendStored(stored)
		}
	}
	if checkpointCount != 1 || (unfinished == nil && x.checkpoint.Rows != x.catalog.rowCount) {
		return errors.New("it has lost some of its writes")
	}
	return x.recountBlocks(txn, unfinished)
}

// recountBlocks makes blocks again from their rows, since an interrupted flush may have written only some of them.
func (x *Index) recountBlocks(txn *badger.Txn, ids []uint64) error {
	for _, id := range ids {
		x.dirty.blocks[id] = true
		for item := range scanRows(txn, id) {
			err := readValue(txn, item, func(value []byte) error {
				row, err := decodeRow(value)
				if err == nil {
					x.catalog.replace(row.Event.Seq, nil, row)
				}
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// GetCheckpoint returns the one that a flush would write now.
func (x *Index) GetCheckpoint() Checkpoint {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.checkpoint
}

// Corrupt returns a context that ends when the index proves damaged, with a cause that wraps ErrCorrupt.
func (x *Index) Corrupt() context.Context { return x.corrupt }

// markCorrupt has the index rebuilt, and returns the error for whoever found it damaged.
func (x *Index) markCorrupt(cause error) error {
	err := classifyError(cause)
	x.markDamaged(err)
	return store.Unavailable(err)
}

// findDirtyRow returns a nil row, and true, for one that was deleted. The caller holds mu.
func (x *Index) findDirtyRow(seq uint64) (row *Row, found bool) {
	row, found = x.dirty.rows[seq]
	if !found && x.flushing != nil {
		row, found = x.flushing.rows[seq]
	}
	return row, found
}

// GetRow returns a row, or store.ErrNotFound.
func (x *Index) GetRow(seq uint64) (*Row, error) { return x.getRow(seq, false) }

// GetRowAndCache is GetRow for a row that is about to change, so that the change need not decode it again.
func (x *Index) GetRowAndCache(seq uint64) (*Row, error) { return x.getRow(seq, true) }

// maxCachedRows is more than are being delivered at once under usual settings.
const maxCachedRows = 1024

func (x *Index) getRow(seq uint64, addToCache bool) (*Row, error) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	row, isDirty := x.findDirtyRow(seq)
	if !isDirty {
		x.cacheMu.Lock()
		row = x.cache[seq]
		x.cacheMu.Unlock()
	}
	if row != nil {
		return row, nil
	} else if isDirty {
		return nil, store.ErrNotFound
	}

	item, err := x.snapshot.Get(numberedKey(rowPrefix, seq))
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, store.ErrNotFound
	}
	if err == nil {
		err = readValue(x.snapshot, item, func(value []byte) error {
			row, err = decodeRow(value)
			return err
		})
	}
	if err != nil {
		return nil, x.markCorrupt(err)
	}
	if addToCache {
		x.cacheMu.Lock()
		defer x.cacheMu.Unlock()
		if len(x.cache) >= maxCachedRows {
			clear(x.cache)
		}
		x.cache[seq] = row
	}
	return row, nil
}

// FindKey returns the Seq that a duplicate key leads to, or zero.
func (x *Index) FindKey(key dedupe.Key) (uint64, error) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	seq, found := x.dirty.keys[key]
	if !found && x.flushing != nil {
		seq, found = x.flushing.keys[key]
	}
	if found {
		return seq, nil
	}
	_, err := GetDecoded(x.snapshot, duplicateKey(key), &seq)
	if errors.Is(err, errChecksum) {
		return 0, nil // when in doubt, an event is delivered
	}
	return seq, err
}

// renewSnapshot also calls alongside, so that readers see both changes at once.
func (x *Index) renewSnapshot(alongside func()) {
	renewed := x.db.NewTransaction(false)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.snapshot.Discard()
	x.snapshot = renewed
	alongside()
}

// Close drops what has not been flushed.
func (x *Index) Close() error {
	x.snapshot.Discard()
	// Without its directory, Badger would try to write its last table for ever.
	err := errors.Join(os.MkdirAll(x.Dir, 0o700), x.db.Close())
	_, modeErr := x.MeasureSize()
	return errors.Join(err, modeErr)
}
