package embedded

import (
	"context"
	"time"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// Admit implements store.Inbox.
func (s *Store) Admit(ctx context.Context, arrival *event.Arrival) (event.Admission, error) {
	message, err := encodeMessage(*arrival.Message)
	if err != nil {
		return event.Admission{}, err
	}
	var decision event.Decision
	err = s.writes.Submit(ctx, write{arrived: time.Now(), stage: func(b *batch) (err error) {
		if err := s.checkSpaceFor(b, message); err != nil {
			return err
		}
		decision, err = event.Admit(arrival.Event, b.findEvent)
		if err != nil {
			return err
		}
		if decision.Queues(arrival.Event) && !s.reservations.markQueuing(arrival.Event.Entry()) {
			return store.ErrInFlight
		}
		b.stageAdmission(&decision, arrival, message)
		return nil
	}})
	if err != nil {
		return event.Admission{}, err
	}
	return decision.Admission, nil
}

// checkSpaceFor returns an error if the disk is too low to take a new message.
func (s *Store) checkSpaceFor(b *batch, message segmentlog.Payload) error {
	if err := s.disk.checkIntakeSpace(b.freeBytes - b.appendedBytes - message.Size()); err != nil {
		return store.Unavailable(err)
	}
	return nil
}

func (b *batch) stageAdmission(decision *event.Decision, arrival *event.Arrival, message segmentlog.Payload) {
	var before *index.Row
	var original *event.Event
	after := &index.Row{Event: decision.Event}
	if decision.Event.Seq == 0 {
		decision.Event.Seq = b.takeSeq()
	} else {
		before = b.rows[decision.Event.Seq]
		original, after = before.Event, before.WithEvent(decision.Event)
	}
	b.setKeys(decision.Keys, decision.Event.Seq)
	switch {
	case decision.StoreMessage:
		after.Message = b.appendPayload(message)
		b.messages[after.Message] = arrival.Message
		b.addReply(original, after, arrival.Reply)
		b.putEvent(before, after)
	case len(decision.Keys) > 0:
		b.putEvent(before, after)
	default:
		// A duplicate only adds to the timeline, which is not worth a sync.
		b.stageRow(before, after)
	}
}

// Reserve implements store.Inbox. Reservations live in memory: a crash ends the attempts that they stand for.
func (s *Store) Reserve(ctx context.Context, arrival *event.Event) (func(), error) {
	// The app must not take an event that cannot then be remembered.
	if _, shortage := s.GetFreeSpace(); shortage != nil {
		return nil, store.Unavailable(shortage)
	}
	// Taking the keys before reading means that an attempt which has just ended is seen.
	release, isFree := s.reservations.take(arrival.Entry().ExclusiveKeys())
	var decision event.Decision
	err := s.view(ctx, func(db *database) (err error) {
		// A batch that is never committed only reads.
		decision, err = event.Admit(arrival, newBatch(db, 0).findEvent)
		return err
	})
	switch {
	case err != nil || !decision.GoesInline():
		release()
		return nil, err
	case !isFree:
		return nil, store.ErrInFlight
	}
	return release, nil
}

// Lock implements store.Maintenance.
func (s *Store) Lock(_ context.Context, name string) (func(), error) {
	unlock, isFree := s.reservations.take([]dedupe.Key{dedupe.LockKey(name)})
	if !isFree {
		return nil, store.ErrLocked
	}
	return unlock, nil
}
