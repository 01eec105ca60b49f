package index

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// A RowChange replaces a row. Before is nil for a new event, and After for one that is forgotten.
type RowChange struct{ Before, After *Row }

// Changes bring the index into line with the log up to End.
type Changes struct {
	// Rows are in order.
	Rows []RowChange
	// Keys has the Seq that each duplicate key now leads to, or zero for none.
	Keys map[dedupe.Key]uint64
	// Values has the extent of each key-value entry's new record.
	Values map[string]segmentlog.Extent
	// End is the zero position if nothing was appended.
	End     segmentlog.Position
	NextSeq uint64
}

// A generation is the changes that one flush writes.
type generation struct {
	// rows has nil for one that is deleted, and keys has zero.
	rows   map[uint64]*Row
	keys   map[dedupe.Key]uint64
	values map[string]segmentlog.Extent
	blocks map[uint64]bool
	// withNewTerms has the Seqs of the events that can be found by terms which their block's list may lack.
	withNewTerms map[uint64]bool

	// These are set as the flush begins. encodedBlocks has nil for a block that is empty.
	encodedBlocks map[uint64][]byte
	checkpoint    Checkpoint
}

func newGeneration() *generation {
	return &generation{
		rows: map[uint64]*Row{}, keys: map[dedupe.Key]uint64{}, values: map[string]segmentlog.Extent{},
		blocks: map[uint64]bool{}, withNewTerms: map[uint64]bool{},
	}
}

// size counts a generation's entries in Badger.
func (g *generation) size() int {
	return len(g.rows) + len(g.keys) + len(g.values) + len(g.blocks)
}

// Apply makes changes visible, which must be durable in the log.
func (x *Index) Apply(changes *Changes) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, change := range changes.Rows {
		seq := cmp.Or(change.After, change.Before).Event.Seq
		x.catalog.replace(seq, change.Before, change.After)
		x.dirty.rows[seq], x.dirty.blocks[seq/BlockSize] = change.After, true
		delete(x.cache, seq)
		if change.After != nil &&
			(change.Before == nil || !slices.Equal(change.Before.Event.Secrets, change.After.Event.Secrets)) {
			x.dirty.withNewTerms[seq] = true
		}
	}
	maps.Copy(x.dirty.keys, changes.Keys)
	maps.Copy(x.dirty.values, changes.Values)
	x.checkpoint.End = cmp.Or(changes.End, x.checkpoint.End)
	x.checkpoint.NextSeq = max(x.checkpoint.NextSeq, changes.NextSeq)
}

// CountDirty returns how many entries have changed since the last flush began.
func (x *Index) CountDirty() int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.dirty.size()
}

// Flush writes to Badger all that was applied before the call. Readers and Apply go on meanwhile.
func (x *Index) Flush() error {
	x.flushMu.Lock()
	defer x.flushMu.Unlock()
	// Only the holder of flushMu changes x.flushing. It is left set by a flush that failed.
	if x.flushing != nil {
		if err := x.writeFlushing(); err != nil {
			return err
		}
	}
	if err := x.beginFlush(); err != nil || x.flushing == nil {
		return err
	}
	return x.writeFlushing()
}

// beginFlush moves the dirty generation to flushing, unless there is nothing to write.
func (x *Index) beginFlush() error {
	x.mu.Lock()
	defer x.mu.Unlock()
	g := x.dirty
	if g.size() == 0 && x.checkpoint.Number > 0 {
		return nil
	}
	g.encodedBlocks = make(map[uint64][]byte, len(g.blocks))
	for id := range g.blocks {
		g.encodedBlocks[id] = nil
		if b := x.catalog.getBlock(id); b != nil {
			encoded, err := cbor.Marshal(b)
			if err != nil {
				return err
			}
			g.encodedBlocks[id] = encoded
		}
	}
	x.checkpoint.Number++
	x.checkpoint.Rows = x.catalog.rowCount
	g.checkpoint = x.checkpoint
	x.dirty, x.flushing = newGeneration(), g
	return nil
}

// writeFlushing may take several transactions, and a crash may come between any two. The
// order makes that safe: the blocks are listed first, so that Load recounts them. A row is
// written after its keys and terms, since a replay of the log skips those for a row that it finds.
func (x *Index) writeFlushing() error {
	g, w := x.flushing, x.newWriter()
	blockIDs := slices.Sorted(maps.Keys(g.blocks))
	setEncoded(w, unfinishedKey, blockIDs)
	for key, seq := range g.keys {
		if seq != 0 {
			setEncoded(w, duplicateKey(key), seq)
		}
	}
	x.writeTerms(w, g)
	for _, seq := range slices.Sorted(maps.Keys(g.rows)) {
		writeRow(w, seq, g.rows[seq])
	}
	// A key goes after its row, so that no event is left that its duplicates cannot find.
	for key, seq := range g.keys {
		if seq == 0 {
			w.delete(duplicateKey(key))
		}
	}
	for key, extent := range g.values {
		setEncoded(w, append([]byte{valuePrefix}, key...), extent)
	}
	for _, id := range blockIDs {
		if encoded := g.encodedBlocks[id]; encoded != nil {
			w.set(numberedKey(blockPrefix, id), slices.Clip(encoded))
		} else {
			w.delete(numberedKey(blockPrefix, id))
			w.delete(numberedKey(termsPrefix, id))
		}
	}
	w.commit()
	w.delete(numberedKey(checkpointPrefix, g.checkpoint.Number-1))
	setEncoded(w, numberedKey(checkpointPrefix, g.checkpoint.Number), g.checkpoint)
	w.delete(unfinishedKey)
	if err := w.close(); err != nil {
		return fmt.Errorf("writing the index: %w", err)
	}
	x.renewSnapshot(func() { x.flushing = nil })
	return nil
}

func writeRow(w *writer, seq uint64, row *Row) {
	if row == nil {
		w.delete(numberedKey(rowPrefix, seq))
		return
	}
	value, err := row.encode()
	w.err = cmp.Or(w.err, err)
	w.set(numberedKey(rowPrefix, seq), value)
}
