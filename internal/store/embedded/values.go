package embedded

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// nextSeqKey keeps a rebuilt index from giving out the Seqs of forgotten events again.
const nextSeqKey = "!next-seq"

// A valueEntry is a key's value, and the extent of the record that has it.
type valueEntry struct {
	value  []byte
	extent segmentlog.Extent
}

// A valueMap has every key-value entry in memory. Only the writer changes it.
type valueMap struct {
	mu      sync.RWMutex
	entries map[string]valueEntry
}

func (m *valueMap) get(key string) valueEntry {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.entries[key]
}

func (m *valueMap) setAll(changed map[string]valueEntry) {
	if len(changed) == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.Copy(m.entries, changed)
}

func (m *valueMap) list(prefix string) map[string][]byte {
	m.mu.RLock()
	defer m.mu.RUnlock()
	values := map[string][]byte{}
	for key, entry := range m.entries {
		if len(entry.value) > 0 && strings.HasPrefix(key, prefix) {
			values[key] = entry.value
		}
	}
	return values
}

// listExtents returns those of all the entries' records, by key.
func (m *valueMap) listExtents() map[string]segmentlog.Extent {
	m.mu.RLock()
	defer m.mu.RUnlock()
	extents := make(map[string]segmentlog.Extent, len(m.entries))
	for key, entry := range m.entries {
		extents[key] = entry.extent
	}
	return extents
}

// GetValue implements store.KeyValue.
func (s *Store) GetValue(ctx context.Context, key string) (value []byte, err error) {
	err = s.view(ctx, func(db *database) error {
		value = db.values.get(key).value
		return nil
	})
	return value, err
}

// ListValues implements store.KeyValue.
func (s *Store) ListValues(ctx context.Context, prefix string) (values map[string][]byte, err error) {
	err = s.view(ctx, func(db *database) error {
		values = db.values.list(prefix)
		return nil
	})
	return values, err
}

// maxValueKeySize is below Badger's limit of 65,000 bytes for a key.
const maxValueKeySize = 60_000

// UpdateValue implements store.KeyValue.
func (s *Store) UpdateValue(ctx context.Context, key string, change func([]byte) []byte) error {
	if len(key) > maxValueKeySize {
		return fmt.Errorf("a key has %d bytes, and the limit is %d", len(key), maxValueKeySize)
	}
	return s.writes.Submit(ctx, write{stage: func(b *batch) error {
		before := b.getValue(key).value
		if after := change(before); !bytes.Equal(before, after) {
			b.putValue(key, append([]byte(nil), after...))
		}
		return nil
	}})
}

// applyPause passes a changed entry on to the scheduler, if it is a pause.
func (s *Store) applyPause(key string, value []byte) {
	if queue, isPause := store.ParsePauseKey(key); isPause {
		s.scheduler.SetPaused(queue, len(value) > 0)
		s.waiters.notifyPause(s.scheduler.IsPaused)
	}
}
