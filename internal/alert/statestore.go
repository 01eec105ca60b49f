package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/caddy-postern/postern/internal/store"
)

const (
	// stateTimeout bounds an update of the stored state, and an attempt to take the leader lock.
	stateTimeout = 3 * time.Second
	// maxConcurrentEntryWrites is how many entries are written at once, so that they share a sync.
	maxConcurrentEntryWrites = 256
)

var errEntryChanged = errors.New("another node changed the entry")

// updateStoredState applies change to the stored state, writes the entries that it alters, and returns the result.
// If another node alters one of those entries meanwhile, it reads the state and calls change again.
func updateStoredState(ctx context.Context, values store.KeyValue, change func(state)) (state, error) {
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	for {
		stored, err := values.ListValues(ctx, store.AlertPrefix)
		if err != nil {
			return nil, err
		}
		updated := decodeEntries(stored)
		change(updated)
		err = replaceEntries(ctx, values, stored, updated.encodeEntries())
		if err == nil {
			return updated, nil
		}
		if !errors.Is(err, errEntryChanged) {
			return nil, err
		}
	}
}

// decodeEntries decodes the values under store.AlertPrefix. It skips a corrupt one.
func decodeEntries(values map[string][]byte) state {
	decoded := state{}
	for key, value := range values {
		e := new(entry)
		if err := json.Unmarshal(value, e); err == nil {
			decoded[strings.TrimPrefix(key, store.AlertPrefix)] = e
		}
	}
	return decoded
}

// encodeEntries is the inverse of decodeEntries.
func (s state) encodeEntries() map[string][]byte {
	values := make(map[string][]byte, len(s))
	for key, e := range s {
		values[store.AlertPrefix+key], _ = json.Marshal(e) // its types cannot fail
	}
	return values
}

// replaceEntries writes each value that differs between before and after.
// It returns errEntryChanged if a stored value is no longer the one in before.
func replaceEntries(ctx context.Context, values store.KeyValue, before, after map[string][]byte) error {
	allKeys := maps.Clone(after)
	maps.Copy(allKeys, before)
	var writes errgroup.Group
	writes.SetLimit(maxConcurrentEntryWrites)
	for key := range allKeys {
		if !bytes.Equal(before[key], after[key]) {
			writes.Go(func() error { return compareAndSwap(ctx, values, key, before[key], after[key]) })
		}
	}
	return writes.Wait()
}

func compareAndSwap(ctx context.Context, values store.KeyValue, key string, expected, replacement []byte) error {
	var swapped atomic.Bool
	err := values.UpdateValue(ctx, key, func(stored []byte) []byte {
		// A store that has stalled may get to this after ctx has ended.
		swapped.Store(ctx.Err() == nil && bytes.Equal(stored, expected))
		if swapped.Load() {
			return replacement
		}
		return stored
	})
	if err == nil && !swapped.Load() {
		return errEntryChanged
	}
	return err
}
