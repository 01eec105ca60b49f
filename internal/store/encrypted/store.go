// Package encrypted wraps any store, so that requests and the apps' replies reach it only
// encrypted. The event itself stays plain: its ID, type, object IDs and timeline.
package encrypted

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// A Store is a store.Backend in front of another.
type Store struct {
	store.Backend
	keys atomic.Pointer[Keys]
}

// Wrap returns a store that has no keys yet.
func Wrap(inner store.Backend) *Store {
	s := &Store{Backend: inner}
	s.Use(nil)
	return s
}

// Use replaces the keys.
func (s *Store) Use(keys Keys) { s.keys.Store(&keys) }

// Admit implements store.Backend.
func (s *Store) Admit(ctx context.Context, arrival *event.Arrival) (event.Admission, error) {
	if keys := *s.keys.Load(); len(keys) > 0 {
		message, err := keys.sealMessage(arrival.Message)
		if err != nil {
			return event.Admission{}, err
		}
		arrival = &event.Arrival{Event: arrival.Event, Message: message, Reply: keys.sealReply(arrival.Reply)}
	}
	return s.Backend.Admit(ctx, arrival)
}

// Settle implements store.Backend.
func (s *Store) Settle(ctx context.Context, lease *store.Lease, settlement store.Settlement) (*store.Lease, error) {
	settlement.Reply = s.keys.Load().sealReply(settlement.Reply)
	next, err := s.Backend.Settle(ctx, lease, settlement)
	if next != nil {
		s.keys.Load().openRecord(&next.Record)
	}
	return next, err
}

// LoadMessage implements store.Backend.
func (s *Store) LoadMessage(ctx context.Context, lease *store.Lease) (*event.Record, error) {
	return s.openLoaded(s.Backend.LoadMessage(ctx, lease))
}

// Claim implements store.Backend.
func (s *Store) Claim(
	ctx context.Context,
	queue event.QueueID,
	options store.ClaimOptions,
) ([]*store.Lease, event.Time, error) {
	leases, next, err := s.Backend.Claim(ctx, queue, options)
	for _, lease := range leases {
		s.keys.Load().openRecord(&lease.Record)
	}
	return leases, next, err
}

// Advance implements store.Backend.
func (s *Store) Advance(ctx context.Context, lease *store.Lease) (bool, error) {
	advanced, err := s.Backend.Advance(ctx, lease)
	s.keys.Load().openRecord(&lease.Record)
	return advanced, err
}

func (s *Store) openLoaded(record *event.Record, err error) (*event.Record, error) {
	if err == nil {
		s.keys.Load().openRecord(record)
	}
	return record, err
}

// Find implements store.Backend.
func (s *Store) Find(ctx context.Context, key dedupe.Key) (*event.Record, error) {
	return s.openLoaded(s.Backend.Find(ctx, key))
}

// Load implements store.Backend.
func (s *Store) Load(ctx context.Context, seq uint64) (*event.Record, error) {
	return s.openLoaded(s.Backend.Load(ctx, seq))
}

// Search implements store.Backend.
func (s *Store) Search(
	ctx context.Context,
	filter store.Filter,
	match store.MessageMatcher,
) ([]*event.Event, uint64, error) {
	keys := s.keys.Load()
	return s.Backend.Search(ctx, filter, func(message *event.Message) bool {
		record := event.Record{Message: message}
		keys.openRecord(&record)
		return match(record.Message)
	})
}

func (s *Store) sealAll(records []*event.Record) (sealed []*event.Record, err error) {
	sealed = slices.Clone(records)
	for i, record := range records {
		sealed[i], err = s.keys.Load().sealRecord(record)
		if err != nil {
			return nil, err
		}
	}
	return sealed, nil
}

// Export implements store.Backend. It encrypts what was stored before there was a key, so that no backup holds that plain.
func (s *Store) Export(ctx context.Context, after uint64) ([]*event.Record, error) {
	records, err := s.Backend.Export(ctx, after)
	if err != nil {
		return nil, err
	}
	return s.sealAll(records)
}

// Import implements store.Backend. A record under another key is added as it is.
func (s *Store) Import(ctx context.Context, records []*event.Record) (int, error) {
	sealed, err := s.sealAll(records)
	if err != nil {
		return 0, err
	}
	return s.Backend.Import(ctx, sealed)
}

// UpdateValue implements store.Backend. With a key, it keeps no request's URL in an endpoint's settings.
func (s *Store) UpdateValue(ctx context.Context, key string, change func([]byte) []byte) error {
	if len(*s.keys.Load()) == 0 || !strings.HasPrefix(key, store.SettingsPrefix) {
		return s.Backend.UpdateValue(ctx, key, change)
	}
	return s.Backend.UpdateValue(ctx, key, func(before []byte) []byte {
		after := change(before)
		settings, err := store.DecodeSettings(after)
		if err != nil {
			return after
		}
		settings.Address = event.Address{}
		return settings.Encode()
	})
}
