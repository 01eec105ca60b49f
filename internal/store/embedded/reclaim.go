package embedded

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// A segmentUsage is how much of a segment is still referred to.
type segmentUsage struct {
	index.Usage
	size int64
	// valueExtents are the records of key-value entries in it, by key. They count as live bytes.
	valueExtents map[string]segmentlog.Extent
}

// measureSegments returns the usage of every segment. Bytes that it finds unused never come back into use.
func (s *Store) measureSegments(ctx context.Context) (usages map[uint32]*segmentUsage, err error) {
	err = s.view(ctx, func(db *database) error {
		usages, err = db.measureSegments()
		if err != nil {
			return err
		}
		return db.flushBeforeErasing()
	})
	return usages, err
}

// flushBeforeErasing keeps a start after a crash from finding forgotten rows whose bytes are gone, and reporting
// that as damage. On a full disk that risk is taken, since only deleting segments can free any space.
func (db *database) flushBeforeErasing() error {
	err := db.index.Flush()
	if errors.Is(err, errDiskFull) {
		return nil
	}
	return cmp.Or(err, db.index.Sync())
}

func (db *database) measureSegments() (map[uint32]*segmentUsage, error) {
	db.writing.Lock()
	defer db.writing.Unlock()
	if db.failed {
		return nil, store.Unavailable(errWriteFailed)
	}
	usages, rowUsages := map[uint32]*segmentUsage{}, db.index.GetUsages()
	for segment, size := range db.log.Sizes() {
		usages[segment] = &segmentUsage{rowUsages[segment], size, map[string]segmentlog.Extent{}}
	}
	for key, extent := range db.values.listExtents() {
		if usage := usages[extent.Segment]; usage != nil {
			usage.LiveBytes += extent.Length
			usage.valueExtents[key] = extent
		}
	}
	return usages, nil
}

// reclaimSegments gets every byte that nothing refers to out of the files. A segment that is at most half in
// use is emptied and deleted, so a waiting event pins nothing. In a fuller one, the unused bytes are overwritten.
func (s *Store) reclaimSegments(ctx context.Context) error {
	// Records that were only replaced are not worth overwriting by themselves.
	err := s.view(ctx, func(db *database) error {
		db.writing.Lock()
		defer db.writing.Unlock()
		s.sweep.isErasing = s.sweep.isErasing || db.needsErasure
		db.needsErasure = false
		return nil
	})
	if err != nil {
		return err
	}
	usages, err := s.measureSegments(ctx)
	if err != nil {
		return err
	}
	// Empty ones go first, since on a full disk they free the space for the rest.
	byLiveBytes := func(a, b uint32) int { return cmp.Compare(usages[a].LiveBytes, usages[b].LiveBytes) }
	for _, segment := range slices.SortedFunc(maps.Keys(usages), byLiveBytes) {
		if err := s.reclaimSegment(ctx, segment, usages[segment]); err != nil {
			return err
		}
	}
	s.sweep.isErasing = false
	return nil
}

func (s *Store) reclaimSegment(ctx context.Context, segment uint32, usage *segmentUsage) (err error) {
	if usage.LiveBytes*2 <= usage.size {
		usage, err = s.evacuate(ctx, segment, usage)
		if err != nil {
			return err
		}
	}
	if usage.LiveBytes == 0 {
		return s.deleteSegment(ctx, segment)
	}
	unusedBytes := usage.size - usage.LiveBytes
	if !s.sweep.isErasing || unusedBytes == s.sweep.erasedBytes[segment] {
		return nil
	}
	if err := s.eraseUnused(ctx, segment, usage); err != nil {
		return err
	}
	s.sweep.erasedBytes[segment] = unusedBytes
	return nil
}

// evacuate seals a segment, moves what it can of its live bytes to the newest one, and returns what is left.
func (s *Store) evacuate(ctx context.Context, segment uint32, usage *segmentUsage) (*segmentUsage, error) {
	var hasGrown bool
	err := s.view(ctx, func(db *database) error {
		db.writing.Lock()
		defer db.writing.Unlock()
		hasGrown = db.log.Sizes()[segment] != usage.size
		if db.log.End().Segment == segment {
			return db.log.Seal()
		}
		return nil
	})
	if err == nil && hasGrown {
		usage, err = s.measureSegment(ctx, segment)
	}
	if err != nil || usage.LiveBytes == 0 || !s.disk.hasSpareBytes(2*usage.LiveBytes) {
		return usage, err
	}
	var moves []write
	for key := range usage.valueExtents {
		moves = append(moves, write{stage: func(b *batch) error {
			b.putValue(key, b.getValue(key).value)
			return nil
		}})
	}
	if err := s.writes.SubmitAll(ctx, moves); err != nil {
		return nil, err
	}
	for _, block := range usage.Blocks {
		if err := s.moveRows(ctx, segment, block); err != nil {
			return nil, err
		}
	}
	return s.measureSegment(ctx, segment)
}

func (s *Store) measureSegment(ctx context.Context, segment uint32) (*segmentUsage, error) {
	usages, err := s.measureSegments(ctx)
	if err == nil && usages[segment] == nil {
		err = store.Unavailable(segmentlog.ErrDeleted)
	}
	return usages[segment], err
}

// moveRows writes again whatever a block's rows have in a segment.
func (s *Store) moveRows(ctx context.Context, segment uint32, block uint64) error {
	var moves []write
	err := s.view(ctx, func(db *database) error {
		return db.index.ScanBlock(block, func(row *index.Row) {
			isIn := func(extent segmentlog.Extent) bool { return extent.Segment == segment }
			payloads := map[segmentlog.Extent][]byte{}
			for _, extent := range append(slices.Collect(maps.Values(row.Replies)), row.Message) {
				if !isIn(extent) {
					continue
				}
				// A damaged payload stays where it is, and keeps its segment.
				if content, err := db.log.ReadPayload(extent); err == nil {
					payloads[extent] = content
				}
			}
			if len(payloads) > 0 || isIn(row.EventRecord) || slices.ContainsFunc(row.DeliveryRecords, isIn) {
				moves = append(
					moves,
					write{stage: func(b *batch) error { return b.stageMove(row.Event.Seq, payloads) }},
				)
			}
		})
	})
	if err != nil {
		return err
	}
	return s.writes.SubmitAll(ctx, moves)
}

func (b *batch) stageMove(seq uint64, payloads map[segmentlog.Extent][]byte) error {
	before, err := b.getRow(seq)
	if err != nil {
		return err
	}
	move := func(extent segmentlog.Extent) segmentlog.Extent {
		if content, ok := payloads[extent]; ok {
			return b.appendPayload(segmentlog.NewPayload(nil, content))
		}
		return extent
	}
	after := before.WithEvent(before.Event)
	after.Message = move(after.Message)
	for number, extent := range after.Replies {
		after.Replies[number] = move(extent)
	}
	b.putEvent(before, after)
	return nil
}

// viewAfterReaders is view once nobody can still be following a reference that has been dropped.
func (s *Store) viewAfterReaders(ctx context.Context, use func(*database) error) error {
	s.mu.Lock()
	s.mu.Unlock() //nolint:staticcheck // getting the lock is the point
	return s.view(ctx, use)
}

func (s *Store) deleteSegment(ctx context.Context, segment uint32) error {
	return s.viewAfterReaders(ctx, func(db *database) error {
		// The database may have been opened again since the segment was measured, with rows that a failed batch wrote.
		usages, err := db.measureSegments()
		if err != nil || usages[segment] == nil || usages[segment].LiveBytes > 0 {
			return err
		}
		delete(s.sweep.erasedBytes, segment)
		db.writing.Lock()
		err = db.log.Delete(segment)
		db.writing.Unlock()
		return cmp.Or(err, segmentlog.SyncDir(s.getSegmentsDir()))
	})
}

// eraseUnused overwrites the bytes that are unused among the first usage.size of a segment.
func (s *Store) eraseUnused(ctx context.Context, segment uint32, usage *segmentUsage) error {
	live := slices.Collect(maps.Values(usage.valueExtents))
	err := s.view(ctx, func(db *database) error {
		for _, block := range usage.Blocks {
			err := db.index.ScanBlock(block, func(row *index.Row) {
				for extent := range row.Extents {
					if extent.Segment == segment {
						live = append(live, extent)
					}
				}
			})
			if err != nil {
				return err
			}
		}
		return db.flushBeforeErasing()
	})
	if err != nil {
		return err
	}
	return s.viewAfterReaders(ctx, func(db *database) error { return db.log.EraseUnused(segment, usage.size, live) })
}
