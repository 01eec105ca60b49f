package embedded

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/embedded/migrate"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// A recovery applies the log's records to the index.
type recovery struct {
	*Store
	db    *database
	batch *batch
	// corruptRows holds the rows read from damaged records, until it is known whether an intact record has their event.
	corruptRows map[uint64]*index.Row
	// format2State is the extent of the latest settings of format 2, if there are any.
	format2State segmentlog.Extent
}

func (s *Store) newRecovery(db *database) *recovery {
	return &recovery{Store: s, db: db, batch: newBatch(db, 0), corruptRows: map[uint64]*index.Row{}}
}

// resume trusts the index up to its checkpoint, and applies the records after that.
func (s *Store) resume(db *database) error {
	switch format := db.index.GetFormat(); {
	case format > index.Format:
		return fmt.Errorf(
			"the store has format %d and this Postern reads format %d; run the release that wrote it",
			format,
			index.Format,
		)
	case format == 0 && len(db.log.Sizes()) == 0:
		return db.completeIndex()
	case format == 0:
		return fmt.Errorf("%w: it is missing or incomplete", index.ErrCorrupt)
	case format == 1:
		return cmp.Or(migrate.CopyFormat1(db.index, db.log, s.prepareIndexWrite), errFormat1Copied)
	}
	valueExtents, err := db.index.Load()
	if err != nil {
		return err
	}
	end := db.index.GetCheckpoint().End
	if size, exists := db.log.Sizes()[end.Segment]; exists && size < end.Offset {
		db.reportShortSegment(end.Segment)
	}
	db.log.SkipPast(end.Segment)
	db.checkLogEnd(end)

	r := s.newRecovery(db)
	r.format2State, err = migrate.FindStateRecord(db.index)
	if err != nil {
		return fmt.Errorf("%w: %w", index.ErrCorrupt, err)
	}
	err = db.log.Scan(end, func(record segmentlog.Record) error {
		if isHandled, err := r.visitOther(record); isHandled {
			return err
		}
		return r.applyRowRecord(record.Kind, record.Extent, record.Encoded)
	})
	if err != nil {
		return err
	}
	// This comes after the replay, which has the newer record of an entry whose indexed one was erased.
	if err := r.loadValues(valueExtents); err != nil {
		return err
	}
	return r.finish()
}

func (db *database) completeIndex() error {
	if err := db.index.Flush(); err != nil {
		return err
	}
	return db.index.MarkComplete()
}

// loadValues reads the key-value entries that the recovery has not come across.
func (r *recovery) loadValues(extents map[string]segmentlog.Extent) error {
	loaded := map[string]valueEntry{}
	for key, extent := range extents {
		if r.batch.getValue(key).extent.Length > 0 {
			continue
		}
		var record valueRecord
		encoded, err := r.db.log.ReadRecord(extent)
		if err == nil {
			err = event.Decoding.Unmarshal(encoded, &record)
		}
		switch {
		case errors.Is(err, segmentlog.ErrDamaged):
			r.reportLostSettings()
			r.batch.putValue(key, nil)
		case err != nil:
			return err
		default:
			loaded[key] = valueEntry{record.Value, extent}
		}
	}
	r.db.values.setAll(loaded)
	return nil
}

func (r *recovery) reportLostSettings() {
	r.damage.add("Some stored settings were lost, so an endpoint that was paused may have resumed.")
}

// visitOther takes in any record but an intact one of an event or a delivery, and reports whether it did.
func (r *recovery) visitOther(record segmentlog.Record) (isHandled bool, err error) {
	switch {
	case !record.ChecksumValid:
		return true, r.salvage(record)
	case record.Kind == migrate.StateRecord:
		r.format2State = record.Extent
	case record.Kind == valueRecordKind:
		var entry valueRecord
		err = event.Decoding.Unmarshal(record.Encoded, &entry)
		r.batch.stageValue(entry.Key, valueEntry{entry.Value, record.Extent})
	default:
		return false, nil
	}
	return true, err
}

// salvage saves the bytes around a damaged record, since they may be all that is left of an event.
func (r *recovery) salvage(record segmentlog.Record) error {
	name := fmt.Sprintf("segment-%d-at-%d", record.Extent.Segment, record.Extent.Offset)
	if err := r.damage.saveBytes(name, record.Surroundings); err != nil {
		return err
	}
	r.damage.add("Some records in the segments are damaged. Each event that could be identified is now dead, " +
		"and copies of the damaged bytes were saved.")
	switch record.Kind {
	case valueRecordKind:
		r.reportLostSettings()
	case deliveryRecordKind:
		r.damage.add(
			"The result of an attempt or of a replay was lost, so that delivery is back in its previous state.",
		)
	}
	var row index.Row
	if event.Decoding.Unmarshal(record.Encoded, &row) == nil && row.Event != nil && row.Event.Seq != 0 {
		r.corruptRows[row.Event.Seq] = &row
	}
	return nil
}

// applyRowRecord applies an intact record of an event or a delivery.
func (r *recovery) applyRowRecord(kind byte, extent segmentlog.Extent, encoded []byte) (err error) {
	if kind == deliveryRecordKind {
		err = r.applyDeliveryRecord(extent, encoded)
	} else {
		err = r.applyEventRecord(extent, encoded)
	}
	if err != nil {
		return fmt.Errorf("applying segment %d: %w", extent.Segment, err)
	}
	if r.batch.isFull() {
		return r.commit()
	}
	return nil
}

func (r *recovery) applyEventRecord(extent segmentlog.Extent, encoded []byte) error {
	b, after := r.batch, &index.Row{EventRecord: extent}
	if err := event.Decoding.Unmarshal(encoded, after); err != nil {
		return err
	}
	seq := after.Event.Seq
	before, err := b.getRow(seq)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if before == nil || !reflect.DeepEqual(before.Event.Identity, after.Event.Identity) ||
		(before.Event.Skipped == nil) != (after.Event.Skipped == nil) {
		keys, err := after.Event.RestoreKeys(b.findEvent)
		if err != nil {
			return err
		}
		b.setKeys(keys, seq)
	}
	b.stageRow(before, after)
	b.changes.NextSeq = max(b.changes.NextSeq, seq+1)
	return nil
}

func (r *recovery) applyDeliveryRecord(extent segmentlog.Extent, encoded []byte) error {
	var record deliveryRecord
	if err := event.Decoding.Unmarshal(encoded, &record); err != nil {
		return err
	}
	r.batch.changes.NextSeq = max(r.batch.changes.NextSeq, record.Seq+1)
	before, err := r.batch.getRow(record.Seq)
	if errors.Is(err, store.ErrNotFound) {
		return nil // the event was forgotten, or a later event record has replaced the one that this changed
	} else if err != nil {
		return err
	}
	r.batch.stageRow(before, record.applyTo(before, extent))
	return nil
}

func (r *recovery) commit() error {
	err := r.batch.commit((*segmentlog.Log).Sync)
	r.batch = newBatch(r.db, 0)
	return err
}

// finish upgrades the settings of format 2, and makes a dead event of each damaged record that nothing else accounts for.
func (r *recovery) finish() error {
	r.batch.changes.End = cmp.Or(r.batch.changes.End, r.db.log.End())
	storedNextSeq, _ := binary.Uvarint(r.batch.getValue(nextSeqKey).value)
	r.batch.changes.NextSeq = max(r.batch.changes.NextSeq, storedNextSeq)
	// The format is raised first, so that an older release never meets a newer record.
	if r.db.index.GetFormat() == 2 {
		if err := r.db.index.MarkComplete(); err != nil {
			return err
		}
	}
	if r.format2State.Length > 0 && !r.isUpgraded() {
		if err := r.upgradeSettings(); err != nil {
			return err
		}
	}
	for _, seq := range slices.Sorted(maps.Keys(r.corruptRows)) {
		if _, err := r.batch.getRow(seq); errors.Is(err, store.ErrNotFound) {
			r.addDeadEvent(r.corruptRows[seq])
		}
	}
	return r.commit()
}

func (r *recovery) isUpgraded() bool { return r.batch.getValue(migrate.DoneKey).extent.Length > 0 }

func (r *recovery) upgradeSettings() error {
	encoded, err := r.db.log.ReadRecord(r.format2State)
	var values map[string][]byte
	var nextSeq uint64
	if errors.Is(err, segmentlog.ErrDamaged) {
		r.reportLostSettings()
		err = nil
	} else if err == nil {
		values, nextSeq, err = migrate.ConvertState(encoded, r.location.dir())
	}
	if err != nil {
		return err
	}
	b := r.batch
	for key, value := range values {
		if b.getValue(key).extent.Length == 0 {
			b.putValue(key, value)
		}
	}
	b.changes.NextSeq = max(b.changes.NextSeq, nextSeq)
	b.putValue(nextSeqKey, binary.AppendUvarint(nil, b.changes.NextSeq))
	b.putValue(migrate.DoneKey, []byte{index.Format})
	return nil
}

// addDeadEvent stores what was read from a damaged record. Nothing in it
// can be trusted, so it takes no keys, and its Seq may not be its own.
func (r *recovery) addDeadEvent(row *index.Row) {
	e := row.Event
	e.Seq, e.Identity, e.Skipped = r.batch.takeSeq(), dedupe.Unique(), nil
	// The name becomes a label of metrics, and the time bounds searches.
	e.Endpoint = strings.ToValidUTF8(e.Endpoint, "_")
	e.Received = min(max(e.Received, 1), event.Now())
	e.Deliveries = []event.Delivery{
		{Target: event.DefaultTarget, State: event.Dead, Reason: "damaged record: its row fails its checksum"},
	}
	row.Replies = nil
	if row.Message.Length < 0 || row.Message.End().Offset > r.db.log.Sizes()[row.Message.Segment] {
		e.HasBody = false
	}
	r.batch.putEvent(nil, row)
}
