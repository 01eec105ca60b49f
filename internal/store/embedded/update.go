package embedded

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// Update implements store.Updater.
func (s *Store) Update(ctx context.Context, seqs []uint64, change func(*event.Event) bool) error {
	writes := make([]write, len(seqs))
	for i, seq := range seqs {
		writes[i].stage = func(b *batch) error { return b.stageUpdate(seq, change) }
	}
	return s.writes.SubmitAll(ctx, writes)
}

func (b *batch) stageUpdate(seq uint64, change func(*event.Event) bool) error {
	before, err := b.getRow(seq)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	after := before.WithEvent(before.Event.Clone())
	if !change(after.Event) {
		return nil
	}
	eventChanged, deliveryIndexes := event.Diff(before.Event, after.Event)
	if eventChanged || len(after.Event.Deliveries) > len(before.Event.Deliveries) {
		b.putEvent(before, after)
	} else {
		b.putDeliveries(before, after, deliveryIndexes...)
	}
	return nil
}

// Probe implements store.Maintenance. It has a file of its own, so that an idle store's segments stay as they are.
func (s *Store) Probe(ctx context.Context) error {
	return s.writes.Submit(ctx, write{stage: func(b *batch) error {
		if !b.db.index.Exists() {
			b.fail(segmentlog.ErrDeleted)
			return nil
		}
		file, err := os.OpenFile(filepath.Join(s.location.dir(), "probe"), os.O_WRONLY|os.O_CREATE, 0o600)
		if err == nil {
			_, err = file.Write([]byte{0})
			err = errors.Join(err, file.Sync(), file.Close())
		}
		if err != nil {
			return store.Unavailable(err)
		}
		return nil
	}})
}
