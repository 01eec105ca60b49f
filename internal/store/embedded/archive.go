package embedded

import (
	"cmp"
	"context"
	"slices"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// Load implements store.Archive.
func (s *Store) Load(ctx context.Context, seq uint64) (record *event.Record, err error) {
	err = s.view(ctx, func(db *database) error {
		row, err := db.index.GetRow(seq)
		if err == nil {
			record, err = db.readWholeRecord(row)
		}
		return err
	})
	return record, err
}

// Find implements store.Inbox.
func (s *Store) Find(ctx context.Context, key dedupe.Key) (*event.Record, error) {
	var seq uint64
	err := s.view(ctx, func(db *database) (err error) {
		seq, err = db.index.FindKey(key)
		return err
	})
	if seq == 0 {
		return nil, cmp.Or(err, store.ErrNotFound)
	}
	return s.Load(ctx, seq)
}

// Count implements store.Maintenance.
func (s *Store) Count(ctx context.Context) (counts store.Counts, err error) {
	err = s.view(ctx, func(db *database) (err error) {
		counts, err = db.index.Count()
		return err
	})
	return counts, err
}

// These bound how long a search holds the database, since a reopen or an erasure waits
// for it, and new readers wait for those. A search of bodies takes longer for each block.
const (
	blocksPerList   = 64
	blocksPerSearch = 16
)

// List implements store.Archive.
func (s *Store) List(ctx context.Context, filter store.Filter, limit int) (events []*event.Event, err error) {
	var blocks []index.BlockInfo
	err = s.view(ctx, func(db *database) error {
		blocks = db.index.NewSearch(filter).FindBlocks()
		return nil
	})
	slices.Reverse(blocks)
	for some := range slices.Chunk(blocks, blocksPerList) {
		err = s.view(ctx, func(db *database) error {
			search := db.index.NewSearch(filter)
			for i := 0; i < len(some) && len(events) < limit; i++ {
				found, err := search.MatchBlock(some[i].ID, nil)
				if err != nil {
					return err
				}
				events = append(events, found...)
			}
			return ctx.Err()
		})
		if err != nil || len(events) >= limit {
			break
		}
	}
	return events[:min(limit, len(events))], err
}

// Search implements store.Archive.
func (s *Store) Search(
	ctx context.Context, filter store.Filter, match store.MessageMatcher,
) (events []*event.Event, next uint64, err error) {
	err = s.view(ctx, func(db *database) error {
		var buffer []byte
		matchMessage := func(extent segmentlog.Extent) bool {
			buffer = slices.Grow(buffer[:0], int(extent.Length))[:extent.Length]
			return extent.Length > 0 && match(db.readBody(buffer, extent))
		}
		search := db.index.NewSearch(filter)
		blocks := search.FindBlocks()
		if rest := len(blocks) - blocksPerSearch; rest > 0 {
			blocks = blocks[rest:]
			next = blocks[0].ID * index.BlockSize
		}
		for _, block := range slices.Backward(blocks) {
			found, err := search.MatchBlock(block.ID, matchMessage)
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			events = append(events, found...)
		}
		return nil
	})
	return events, next, err
}

// readBody returns a message with only its Body, which is in buffer, and Encrypted. It returns nil if that cannot be read.
func (db *database) readBody(buffer []byte, extent segmentlog.Extent) *event.Message {
	var head struct {
		Encrypted bool `cbor:"20,keyasint"`
	}
	if db.log.ReadUnchecked(buffer, extent) != nil {
		return nil
	}
	body, err := event.Decoding.UnmarshalFirst(buffer, &head)
	if err != nil {
		return nil
	}
	return &event.Message{Body: body, Encrypted: head.Encrypted}
}
