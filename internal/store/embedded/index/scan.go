package index

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"

	"github.com/dgraph-io/badger/v4"

	"github.com/caddy-postern/postern/internal/event"
)

// scanRows yields a block's rows in Badger. They are those whose keys differ only in their last byte.
func scanRows(txn *badger.Txn, blockID uint64) iter.Seq[*badger.Item] {
	return ScanPrefix(txn, numberedKey(rowPrefix, blockID*BlockSize)[:8])
}

// A blockView is a block as it was at one moment.
type blockView struct {
	id  uint64
	txn *badger.Txn
	// dirtyRows override those in txn. A nil one is deleted.
	dirtyRows map[uint64]*Row
	rowCount  int
}

// viewBlock returns a view whose txn the caller must discard.
func (x *Index) viewBlock(id uint64) *blockView {
	x.mu.RLock()
	defer x.mu.RUnlock()
	view := &blockView{id: id, txn: x.db.NewTransaction(false)}
	if b := x.catalog.getBlock(id); b != nil {
		view.rowCount = b.countRows()
	}
	if x.dirty.blocks[id] || (x.flushing != nil && x.flushing.blocks[id]) {
		view.dirtyRows = map[uint64]*Row{}
		for seq := id * BlockSize; seq < (id+1)*BlockSize; seq++ {
			if row, found := x.findDirtyRow(seq); found {
				view.dirtyRows[seq] = row
			}
		}
	}
	return view
}

// scanStored visits the encoded rows in Badger that no dirty row overrides. It checks their number, because
// Badger takes a damaged table for the end of its keys. An error from visit counts as damage too.
func (x *Index) scanStored(view *blockView, visit func(value []byte) error) error {
	missing := view.rowCount
	for _, row := range view.dirtyRows {
		if row != nil {
			missing--
		}
	}
	for item := range scanRows(view.txn, view.id) {
		if _, isDirty := view.dirtyRows[binary.BigEndian.Uint64(item.Key()[1:])]; isDirty {
			continue
		}
		missing--
		if err := readValue(view.txn, item, visit); err != nil {
			return x.markCorrupt(err)
		}
	}
	if missing != 0 {
		return x.markCorrupt(fmt.Errorf("block %d does not have the rows that it counted", view.id))
	}
	return nil
}

// collectRows returns, oldest first, the dirty rows and the stored ones whose encoding passes mayMatch.
// With a nil mayMatch, it reads none of the stored ones.
func (x *Index) collectRows(view *blockView, mayMatch func(value []byte) bool) (rows []*Row, err error) {
	for _, row := range view.dirtyRows {
		if row != nil {
			rows = append(rows, row)
		}
	}
	if mayMatch != nil {
		err = x.scanStored(view, func(value []byte) error {
			if !mayMatch(value) {
				return nil
			}
			row, err := decodeRow(value)
			rows = append(rows, row)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(rows, func(a, b *Row) int { return cmp.Compare(a.Event.Seq, b.Event.Seq) })
	return rows, nil
}

// ScanBlock visits a block's rows, oldest first.
func (x *Index) ScanBlock(id uint64, visit func(*Row)) error {
	view := x.viewBlock(id)
	defer view.txn.Discard()
	rows, err := x.collectRows(view, func([]byte) bool { return true })
	for _, row := range rows {
		visit(row)
	}
	return err
}

// A scheduleRow is the part of a Row that the queues need. Decoding no more is several times faster.
type scheduleRow struct {
	Event struct {
		Seq        uint64 `cbor:"1,keyasint"`
		Endpoint   string `cbor:"2,keyasint"`
		Deliveries []struct {
			Target   string      `cbor:"1,keyasint"`
			OrderKey uint64      `cbor:"2,keyasint"`
			State    event.State `cbor:"3,keyasint"`
			Held     bool        `cbor:"6,keyasint"`
			Retry    event.Retry `cbor:"10,keyasint"`
		} `cbor:"25,keyasint"`
	} `cbor:"1,keyasint"`
}

// ListQueued returns the changes that put a block's queued deliveries into empty queues, oldest first.
func (x *Index) ListQueued(blockID uint64, now event.Time) ([]event.QueueChange, error) {
	view := x.viewBlock(blockID)
	defer view.txn.Discard()
	changes := make([]event.QueueChange, 0, BlockSize)
	var partial event.Event
	err := x.scanStored(view, func(value []byte) error {
		var row scheduleRow
		_, err := event.Decoding.UnmarshalFirst(value, &row)
		partial.Seq, partial.Endpoint, partial.Deliveries = row.Event.Seq, row.Event.Endpoint, partial.Deliveries[:0]
		for _, d := range row.Event.Deliveries {
			partial.AddDelivery(
				event.Delivery{Target: d.Target, OrderKey: d.OrderKey, State: d.State, Held: d.Held, Retry: d.Retry},
			)
		}
		changes = event.AppendQueueChanges(changes, nil, &partial, now)
		return err
	})
	for _, row := range view.dirtyRows {
		if row != nil {
			changes = event.AppendQueueChanges(changes, nil, row.Event, now)
		}
	}
	slices.SortStableFunc(changes, func(a, b event.QueueChange) int { return cmp.Compare(a.Seq, b.Seq) })
	return changes, err
}
