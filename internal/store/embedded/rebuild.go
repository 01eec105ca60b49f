package embedded

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store/embedded/migrate"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
	"github.com/caddy-postern/postern/internal/store/internal/groupcommit"
)

const (
	// progressInterval is how often a rebuild says how far it is.
	progressInterval = 5 * time.Second
	// rebuildWait is how long requests wait for a rebuild before they are refused.
	rebuildWait = 2 * time.Second
)

// rebuild makes a new index from the log. An interrupted one is made again.
func (s *Store) rebuild(cause error) (*database, error) {
	s.replaceDatabase(nil, errors.New("its index is being rebuilt"))
	defer time.AfterFunc(rebuildWait, s.markTried).Stop()
	if err := s.removeIndex(cause); err != nil {
		return nil, err
	}
	s.logger.Warn("rebuilding the index", zap.String("cause", cause.Error()))
	started := time.Now()
	db, err := s.openFiles(s.refill)
	if err != nil {
		return nil, err
	}
	eventCount, _ := db.index.CountRows()
	s.logger.Info("index is rebuilt", zap.Int("events", eventCount), zap.Duration("duration", time.Since(started)))
	return db, nil
}

// removeIndex leaves the index's directory empty.
func (s *Store) removeIndex(cause error) error {
	indexDir := s.getIndexDir()
	if errors.Is(cause, errFormat1Copied) {
		formerDir := indexDir + migrate.Format1Suffix
		return errors.Join(os.RemoveAll(formerDir), os.Rename(indexDir, formerDir), os.Mkdir(indexDir, 0o700))
	}
	log, err := segmentlog.Open(s.getSegmentsDir())
	if err != nil {
		return err
	}
	if migrate.HasOnlyFormat1(log) {
		// Going on would erase every body as unreferenced.
		return errors.New(
			cause.Error() + "; a store of the first release cannot be rebuilt, so restore its index directory or a backup",
		)
	}
	return s.damage.saveIndex(indexDir)
}

// A recordLocation is where the log has a record of an event or a delivery. It is small, since a rebuild holds one for each.
type recordLocation struct {
	seq                     uint64
	segment, offset, length uint32
	kind                    byte
}

// refill finds each event's records, and then applies them in order of arrival, as the duplicate rules need.
func (s *Store) refill(db *database) error {
	r := s.newRecovery(db)
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	reportProgress := func(stage string, done, total int) error {
		select {
		case <-s.writes.Closing:
			return groupcommit.ErrClosed
		case <-ticker.C:
			s.logger.Info(
				"rebuilding the index",
				zap.String("stage", stage),
				zap.Int("done", done),
				zap.Int("total", total),
			)
		default:
		}
		return nil
	}
	locations, err := r.locateRecords(func(segment uint32) error {
		return reportProgress("reading the segments", int(segment), int(db.log.End().Segment))
	})
	if err != nil {
		return err
	}
	if err := r.checkUpgrade(); err != nil {
		return err
	}
	for i, at := range locations {
		extent := segmentlog.Extent{Segment: at.segment, Offset: int64(at.offset), Length: int64(at.length)}
		encoded, err := db.log.ReadRecord(extent)
		if err == nil {
			err = r.applyRowRecord(at.kind, extent, encoded)
		}
		if err == nil && db.index.CountDirty() >= flushThreshold {
			err = db.index.Flush()
		}
		if err := cmp.Or(err, reportProgress("indexing the events", i, len(locations))); err != nil {
			return err
		}
	}
	if err := r.finish(); err != nil {
		return err
	}
	return db.completeIndex()
}

// locateRecords returns each event's last event record and the delivery records after it, in order of Seq.
func (r *recovery) locateRecords(reportProgress func(segment uint32) error) (locations []recordLocation, err error) {
	err = r.db.log.Scan(segmentlog.Position{}, func(record segmentlog.Record) error {
		if isHandled, err := r.visitOther(record); isHandled {
			return err
		}
		var head struct {
			Event struct {
				Seq uint64 `cbor:"1,keyasint"`
			} `cbor:"1,keyasint"`
			DeliverySeq uint64 `cbor:"5,keyasint"`
		}
		if event.Decoding.Unmarshal(record.Encoded, &head) == nil {
			extent := record.Extent
			seq := cmp.Or(head.Event.Seq, head.DeliverySeq)
			locations = append(
				locations,
				recordLocation{seq, extent.Segment, uint32(extent.Offset), uint32(extent.Length), record.Kind},
			)
		}
		return reportProgress(record.Extent.Segment)
	})
	slices.SortFunc(locations, func(a, b recordLocation) int {
		return cmp.Or(cmp.Compare(a.seq, b.seq), cmp.Compare(a.segment, b.segment), cmp.Compare(a.offset, b.offset))
	})
	kept := locations[:0]
	for _, at := range locations {
		for at.kind == eventRecordKind && len(kept) > 0 && kept[len(kept)-1].seq == at.seq {
			kept = kept[:len(kept)-1]
		}
		kept = append(kept, at)
	}
	return slices.Clone(kept), err
}

// checkUpgrade tells a rebuild that is part of an upgrade from format 1 from one after damage, which it reports.
func (r *recovery) checkUpgrade() error {
	if r.db.log.LastUnmarked() > 0 && r.format2State.Length == 0 && !r.isUpgraded() {
		return errors.New(
			"the upgrade of this store was interrupted, and its index is damaged; restore its index directory or a backup",
		)
	}
	if _, err := os.Stat(r.getIndexDir() + migrate.Format1Suffix); err != nil || migrate.IsFinished(r.location.dir()) {
		r.damage.add(
			"The index was damaged and has been rebuilt from the segments. Counts of duplicates may be lower than they were.",
		)
	}
	return nil
}
