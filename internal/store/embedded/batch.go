package embedded

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/fxamacker/cbor/v2"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// A batch stops growing at either limit.
const (
	maxBatchRows  = 512
	maxBatchBytes = 8 << 20
)

// A batch is some appends to the log that share a sync, and what they change in memory once they are durable.
type batch struct {
	db *database
	// changes are for the index, and rows has each of their events as the batch has left it so far.
	changes index.Changes
	rows    map[uint64]*index.Row
	values  map[string]valueEntry
	// messages are those that the batch stores, and endedLeases those that it ends.
	messages    map[segmentlog.Extent]*event.Message
	endedLeases []*store.Lease

	// freeBytes is what the disk had when the batch began.
	freeBytes     int64
	appendedBytes int64
	encoded       bytes.Buffer
	// err is the first failure to stage something, and fails the whole batch.
	err error
}

func newBatch(db *database, freeBytes int64) *batch {
	return &batch{
		db: db, freeBytes: freeBytes, rows: map[uint64]*index.Row{}, messages: map[segmentlog.Extent]*event.Message{},
		changes: index.Changes{Keys: map[dedupe.Key]uint64{}, NextSeq: db.index.GetCheckpoint().NextSeq},
	}
}

func (b *batch) isFull() bool {
	return b.err != nil || len(b.changes.Rows) >= maxBatchRows || b.appendedBytes >= maxBatchBytes
}

func (b *batch) fail(err error) { b.err = cmp.Or(b.err, err) }

// countStaged grows whenever something is staged.
func (b *batch) countStaged() int64 {
	return b.appendedBytes + int64(len(b.changes.Rows)+len(b.changes.Keys))
}

func (b *batch) noteAppend(extent segmentlog.Extent, err error) segmentlog.Extent {
	b.fail(err)
	b.appendedBytes += extent.Length
	b.changes.End = extent.End()
	return extent
}

func (b *batch) appendPayload(payload segmentlog.Payload) segmentlog.Extent {
	return b.noteAppend(b.db.log.Append(payload))
}

func appendRecord[T any](b *batch, kind byte, content *T) segmentlog.Extent {
	b.encoded.Reset()
	b.fail(cbor.MarshalToBuffer(content, &b.encoded))
	return b.noteAppend(b.db.log.AppendRecord(kind, b.encoded.Bytes()))
}

func (b *batch) takeSeq() uint64 {
	b.changes.NextSeq++
	return b.changes.NextSeq - 1
}

// getRow returns the row as this batch has left it so far, or store.ErrNotFound.
func (b *batch) getRow(seq uint64) (*index.Row, error) {
	row, isKnown := b.rows[seq]
	if !isKnown {
		var err error
		row, err = b.db.index.GetRow(seq)
		if err != nil {
			return nil, err
		}
		b.rows[seq] = row
	}
	if row == nil {
		return nil, store.ErrNotFound
	}
	return row, nil
}

func (b *batch) findKey(key dedupe.Key) (uint64, error) {
	if seq, isStaged := b.changes.Keys[key]; isStaged {
		return seq, nil
	}
	return b.db.index.FindKey(key)
}

// findEvent is an event.Finder.
func (b *batch) findEvent(key dedupe.Key) (*event.Event, error) {
	seq, err := b.findKey(key)
	if seq == 0 {
		return nil, err
	}
	row, err := b.getRow(seq)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return row.Event, nil
}

func (b *batch) setKeys(keys []dedupe.Key, seq uint64) {
	for _, key := range keys {
		b.changes.Keys[key] = seq
	}
}

// addReply keeps the start of an app's answer, if after's event has a reply number that before lacks.
func (b *batch) addReply(before *event.Event, after *index.Row, reply []byte) {
	if number := after.Event.LastReply(); len(reply) > 0 && number > before.LastReply() && after.Event.HasBody {
		setReply(after, number, b.appendPayload(segmentlog.NewPayload(nil, reply)))
	}
}

// putEvent replaces the row before, which is nil for a new event, and writes all of after.
func (b *batch) putEvent(before, after *index.Row) {
	dropUnreferenced(after)
	after.DeliveryRecords = nil
	after.EventRecord = appendRecord(b, eventRecordKind, after)
	b.stageRow(before, after)
}

// putDeliveries is putEvent for a change that is confined to the deliveries at these indexes. It writes only those.
func (b *batch) putDeliveries(before, after *index.Row, deliveryIndexes ...int) {
	dropUnreferenced(after)
	for _, i := range deliveryIndexes {
		setDeliveryRecord(after, i, appendRecord(b, deliveryRecordKind, newDeliveryRecord(after, i)))
	}
	b.stageRow(before, after)
}

// stageRow changes a row in the index alone. One of before and after may be nil.
func (b *batch) stageRow(before, after *index.Row) {
	if before != nil && (after == nil || before.Message != after.Message || len(after.Replies) < len(before.Replies)) {
		b.db.needsErasure = true
	}
	b.rows[cmp.Or(after, before).Event.Seq] = after
	b.changes.Rows = append(b.changes.Rows, index.RowChange{Before: before, After: after})
}

// getValue returns a key-value entry as this batch has left it so far.
func (b *batch) getValue(key string) valueEntry {
	if entry, isStaged := b.values[key]; isStaged {
		return entry
	}
	return b.db.values.get(key)
}

func (b *batch) putValue(key string, value []byte) {
	b.stageValue(key, valueEntry{value, appendRecord(b, valueRecordKind, &valueRecord{key, value})})
}

// stageValue changes a key-value entry in memory and in the index alone.
func (b *batch) stageValue(key string, entry valueEntry) {
	if b.values == nil {
		b.values, b.changes.Values = map[string]valueEntry{}, map[string]segmentlog.Extent{}
	}
	b.values[key], b.changes.Values[key] = entry, entry.extent
}

// commit is the order that the promises rest on: the log is synced, and only then does anyone see the changes.
func (b *batch) commit(syncLog func(*segmentlog.Log) error) error {
	if b.err != nil {
		return fmt.Errorf("writing: %w", b.err)
	}
	if b.appendedBytes > 0 {
		if err := syncLog(b.db.log); err != nil {
			return fmt.Errorf("syncing a segment: %w", err)
		}
		b.db.logEnd.write(b.changes.End)
	}
	b.db.index.Apply(&b.changes)
	b.db.values.setAll(b.values)
	return nil
}
