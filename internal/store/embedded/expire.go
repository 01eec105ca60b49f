package embedded

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/caddy-postern/postern/dedupe"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
)

// A sweep is what one Expire leaves for the next. Its lock lets one run at a time.
type sweep struct {
	sync.Mutex
	db         *database
	retentions map[string]event.Retention
	// nextExpiry spares blocks that have not changed from being read at every sweep.
	nextExpiry map[index.BlockInfo]event.Time
	// erasedBytes is how many of a segment's unused bytes have been overwritten.
	erasedBytes map[uint32]int64
	// isErasing is set while bytes that must be erased may be left.
	isErasing bool
	nextSeq   uint64
}

// Expire implements store.Maintenance. It goes a block at a time, so that intake never waits long behind it.
func (s *Store) Expire(ctx context.Context, now event.Time) error {
	s.sweep.Lock()
	defer s.sweep.Unlock()
	// Deleting segments needs no space, and may free the space that the rest needs.
	if err := errors.Join(s.expireRows(ctx, now), s.reclaimSegments(ctx)); err != nil {
		return err
	}
	err := s.view(ctx, func(db *database) error {
		return errors.Join(s.compactIndex(db), s.measureDatabase(db), db.index.Scrub())
	})
	return errors.Join(err, s.disk.ensureBallast())
}

func (s *Store) expireRows(ctx context.Context, now event.Time) error {
	settings, err := store.ListSettings(ctx, s)
	if err != nil {
		return err
	}
	retentions := make(map[string]event.Retention, len(settings))
	for id := range settings {
		retentions[id] = settings[id].Retention
	}
	var blocks []index.BlockInfo
	known := s.sweep.nextExpiry
	err = s.view(ctx, func(db *database) error {
		// The versions of blocks start again with each database.
		if db != s.sweep.db || !maps.Equal(retentions, s.sweep.retentions) {
			known = nil
		}
		s.sweep.db, s.sweep.retentions, s.sweep.nextExpiry = db, retentions, map[index.BlockInfo]event.Time{}
		blocks = db.index.FindBlocks(func(block index.BlockInfo, class index.Class) bool {
			// No event finishes before it is received.
			return now.Sub(block.First) >= retentions[class.Endpoint].Period(class.HasBody) && class.IsFinished()
		})
		return nil
	})
	for _, block := range blocks {
		next := known[block]
		if next <= now {
			next, err = s.expireBlock(ctx, block.ID, now)
			if err != nil {
				return err
			}
		}
		s.sweep.nextExpiry[block] = next
	}
	return err
}

// expireBlock returns when the next of the rows that it leaves will expire.
func (s *Store) expireBlock(ctx context.Context, id uint64, now event.Time) (next event.Time, err error) {
	next = math.MaxInt64
	var writes []write
	forgottenUntil := map[string]event.Time{}
	err = s.view(ctx, func(db *database) error {
		return db.index.ScanBlock(id, func(row *index.Row) {
			e, retention := row.Event, s.sweep.retentions[row.Event.Endpoint]
			bodyExpired, allExpired := retention.Expired(e, now)
			if allExpired {
				forgottenUntil[e.Endpoint] = max(forgottenUntil[e.Endpoint], e.Origin())
			}
			if bodyExpired || allExpired {
				writes = append(
					writes,
					write{stage: func(b *batch) error { return b.stageExpiry(e.Seq, retention, now) }},
				)
			} else if finished := e.Finished(); finished != 0 {
				next = min(next, finished.Add(retention.Period(e.HasBody)))
			}
		})
	})
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return 0, err
	}
	var recorders errgroup.Group // their writes share a sync
	for endpoint, origin := range forgottenUntil {
		recorders.Go(func() error { return store.RecordForgotten(ctx, s, endpoint, origin) })
	}
	if err := recorders.Wait(); err != nil {
		return 0, err
	}
	return next, s.writes.Submit(ctx, writes...)
}

// stageExpiry looks at the row again: a replay may have come since the scan.
func (b *batch) stageExpiry(seq uint64, retention event.Retention, now event.Time) error {
	before, err := b.getRow(seq)
	if err != nil {
		return err
	}
	bodyExpired, allExpired := retention.Expired(before.Event, now)
	if allExpired {
		return b.forget(before)
	}
	if bodyExpired {
		after := before.WithEvent(before.Event.Clone())
		after.Event.HasBody = false
		b.putEvent(before, after)
	}
	return nil
}

// forget deletes a row, and those of its keys that no later event has taken over. The log needs no
// record of that: if the index loses it before the row's records are erased, the row expires again.
func (b *batch) forget(row *index.Row) error {
	var ownKeys []dedupe.Key
	for _, key := range row.Event.Entry().Keys() {
		seq, err := b.findKey(key)
		if err != nil {
			return err
		}
		if seq == row.Event.Seq {
			ownKeys = append(ownKeys, key)
		}
	}
	if stored, _ := binary.Uvarint(b.getValue(nextSeqKey).value); stored <= row.Event.Seq {
		b.putValue(nextSeqKey, binary.AppendUvarint(nil, b.changes.NextSeq))
	}
	b.setKeys(ownKeys, 0)
	b.stageRow(row, nil)
	b.db.forgottenCount++
	return nil
}

// quietEventCount is the most new events between two sweeps at which Badger would keep deleted rows for long.
const quietEventCount = 1000

// compactIndex compacts a quiet index once a fifth of its rows have been forgotten.
func (s *Store) compactIndex(db *database) error {
	nextSeq := db.index.GetCheckpoint().NextSeq
	isQuiet := nextSeq-s.sweep.nextSeq <= quietEventCount
	s.sweep.nextSeq = nextSeq
	rowCount, _ := db.index.CountRows()
	hasSpace := s.disk.hasSpareBytes(s.disk.indexBytes.Load())

	db.writing.Lock()
	isWorthwhile := db.forgottenCount > 0 && db.forgottenCount*4 >= rowCount && isQuiet && hasSpace
	if isWorthwhile {
		db.forgottenCount = 0
	}
	db.writing.Unlock()
	if !isWorthwhile {
		return nil
	}
	return db.index.Compact()
}
