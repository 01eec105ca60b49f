package embedded

import (
	"context"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// Export implements store.Archive.
func (s *Store) Export(ctx context.Context, after uint64) (records []*event.Record, err error) {
	err = s.view(ctx, func(db *database) error {
		rows, err := db.listRowsAfter(after)
		var size int64
		for i := 0; err == nil && i < len(rows) && size < maxBatchBytes; i++ {
			var record *event.Record
			record, err = db.readWholeRecord(rows[i])
			records = append(records, record)
			size += rows[i].Message.Length
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}

// listRowsAfter returns the rows past a Seq in the first block that has any.
func (db *database) listRowsAfter(seq uint64) (rows []*index.Row, err error) {
	for from := (seq + 1) / index.BlockSize; rows == nil && err == nil; {
		id, found := db.index.FindNextBlock(from)
		if !found {
			break
		}
		err = db.index.ScanBlock(id, func(row *index.Row) {
			if row.Event.Seq > seq {
				rows = append(rows, row)
			}
		})
		from = id + 1
	}
	return rows, err
}

// Import implements store.Archive.
func (s *Store) Import(ctx context.Context, records []*event.Record) (added int, err error) {
	writes := make([]write, len(records))
	for i, record := range records {
		var message segmentlog.Payload
		if record.Message != nil {
			message, err = encodeMessage(*record.Message)
			if err != nil {
				return 0, err
			}
		}
		writes[i].stage = func(b *batch) error {
			imported, keys, err := event.Import(record, b.findEvent)
			if imported == nil || err != nil {
				return err
			}
			if err := s.checkSpaceFor(b, message); err != nil {
				return err
			}
			imported.Seq = b.takeSeq()
			b.setKeys(keys, imported.Seq)
			b.putEvent(nil, b.appendImported(imported, message, record.Replies))
			added++
			return nil
		}
	}
	err = s.writes.SubmitAll(ctx, writes)
	return added, err
}

// appendImported appends an event's payloads, and returns its row.
func (b *batch) appendImported(imported *event.Event, message segmentlog.Payload, replies map[int][]byte) *index.Row {
	row := &index.Row{Event: imported}
	if !imported.HasBody {
		return row
	}
	row.Message = b.appendPayload(message)
	for number, reply := range replies {
		if len(reply) > 0 {
			setReply(row, number, b.appendPayload(segmentlog.NewPayload(nil, reply)))
		}
	}
	return row
}
