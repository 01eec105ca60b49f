package engine

import (
	"cmp"
	"context"

	"github.com/caddy-postern/postern/internal/store"
)

// StoreID returns the random ID that the store's nodes share. Until the store has been read, it is this process's own.
func (e *Engine) StoreID() string { return *e.storeID.Load() }

// loadStoreID adopts the store's ID. A store that has none gets this process's.
func (e *Engine) loadStoreID(ctx context.Context) error {
	var id string
	err := e.Store.UpdateValue(ctx, store.IDKey, func(stored []byte) []byte {
		id = cmp.Or(string(stored), e.StoreID())
		return []byte(id)
	})
	if err == nil {
		e.storeID.Store(&id)
	}
	return err
}
