package postgres

import (
	"context"
	"errors"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// Admit implements store.Inbox.
func (s *Store) Admit(ctx context.Context, arrival *event.Arrival) (event.Admission, error) {
	var decision event.Decision
	apply := func(b *batch) (err error) {
		decision, err = event.Admit(arrival.Event, b.findEvent)
		if err != nil {
			return err
		}
		if decision.Queues(arrival.Event) && b.isAnyReserved(arrival.Event.Entry().CopyKeys()) {
			return store.ErrInFlight
		}
		return b.stageAdmission(&decision, arrival)
	}
	err := s.writes.Submit(
		ctx,
		write{keys: listKeys(arrival.Event), addsEvent: true, size: len(arrival.Message.Body), apply: apply},
	)
	if err != nil {
		return event.Admission{}, err
	}
	return decision.Admission, nil
}

func (b *batch) stageAdmission(decision *event.Decision, arrival *event.Arrival) error {
	admitted := decision.Event
	if admitted.Seq == 0 {
		admitted.Seq = b.takeSeq()
	}
	if decision.StoreMessage {
		// Encoded any earlier, each body would be in memory twice while the database stalls.
		message, err := cbor.Marshal(arrival.Message)
		if err != nil {
			return err
		}
		b.messages[admitted.Seq] = message
		b.addReply(b.getEvent(admitted.Seq), admitted, arrival.Reply)
	}
	b.putEvent(admitted, decision.Keys...)
	return nil
}

// Reserve implements store.Inbox. A reservation is renewed like a lease, so it expires if its node dies.
func (s *Store) Reserve(ctx context.Context, arrival *event.Event) (func(), error) {
	return s.reserve(ctx, listKeys(arrival), arrival.Entry().ExclusiveKeys(), func(b *batch) (bool, error) {
		decision, err := event.Admit(arrival, b.findEvent)
		return decision.GoesInline(), err
	})
}

// Lock implements store.Maintenance.
func (s *Store) Lock(ctx context.Context, name string) (func(), error) {
	keys := []dedupe.Key{dedupe.LockKey(name)}
	unlock, err := s.reserve(ctx, keySet{keys, keys}, keys, func(*batch) (bool, error) { return true, nil })
	if errors.Is(err, store.ErrInFlight) {
		return nil, store.ErrLocked
	}
	return unlock, err
}

// reserve takes the exclusive keys if they are free and isNeeded returns true.
func (s *Store) reserve(
	ctx context.Context,
	keys keySet,
	exclusive []dedupe.Key,
	isNeeded func(*batch) (bool, error),
) (func(), error) {
	id, taken := newID(), false
	keys.read = slices.Concat(keys.read, exclusive)
	err := s.writes.Submit(ctx, write{keys: keys, apply: func(b *batch) error {
		if proceed, err := isNeeded(b); !proceed || err != nil {
			return err
		}
		if b.isAnyReserved(exclusive) {
			return store.ErrInFlight
		}
		for _, key := range exclusive {
			b.reserved[key], b.reservations[key] = true, id
		}
		taken = true
		return nil
	}})
	if err != nil || !taken {
		return nil, err
	}
	s.held.addReservation(id)
	return func() {
		s.held.removeReservation(id)
		// If this fails, the reservation expires.
		_ = s.writes.Submit(context.Background(), write{keys: keys, apply: func(b *batch) error {
			b.endedReservations = append(b.endedReservations, id)
			b.endedKeys = append(b.endedKeys, exclusive...)
			return nil
		}})
	}, nil
}

// Probe implements store.Maintenance. It waits for a commit as an admission would, on a standby too.
func (s *Store) Probe(ctx context.Context) error {
	keys := []dedupe.Key{dedupe.LockKey("probe")}
	return s.writes.Submit(ctx, write{keys: keySet{keys, keys}, apply: func(*batch) error { return nil }})
}
