package postgres

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
)

// eventColumns are those of an event e and its deliveries, from eventTables.
const (
	eventColumns   = "e.seq, e.endpoint, e.id, e.type, e.received, e.finished, e.has_body, e.event, d.targets, d.states, d.partition_keys, d.deliveries"
	joinDeliveries = ` CROSS JOIN LATERAL (
		SELECT array_agg(target) AS targets, array_agg(state) AS states, array_agg(partition_key) AS partition_keys, array_agg(delivery) AS deliveries
		FROM (SELECT * FROM postern_deliveries WHERE seq = e.seq ORDER BY position) AS own) AS d`
	eventTables = "postern_events AS e" + joinDeliveries
)

// An eventRow is the eventColumns.
type eventRow struct {
	seq                    uint64
	endpoint               string
	id, eventType, encoded []byte
	received, finished     int64
	hasBody                bool
	// These have an element for each row in postern_deliveries.
	targets, states []string
	partitionKeys   []int64
	deliveries      [][]byte
}

func (r *eventRow) listTargets() []any {
	return []any{
		&r.seq, &r.endpoint, &r.id, &r.eventType, &r.received, &r.finished, &r.hasBody, &r.encoded,
		&r.targets, &r.states, &r.partitionKeys, &r.deliveries,
	}
}

func (s *Store) scanEvent(row pgx.CollectableRow) (*event.Event, error) {
	var stored eventRow
	if err := row.Scan(stored.listTargets()...); err != nil {
		return nil, err
	}
	return s.decodeEvent(&stored), nil
}

const (
	unreadableReason = "damaged record: its row in postern_events could not be read"
	// placeholderPrefix begins the one key of a placeholder, which only lets a restore recognise it.
	placeholderPrefix = "stand-in"
)

// decodeEvent returns a placeholder for an unreadable event, made from the
// other columns, so that it can still be listed, leave the queue and expire.
func (s *Store) decodeEvent(r *eventRow) *event.Event {
	decoded := new(event.Event)
	err := event.Decoding.Unmarshal(r.encoded, decoded)
	if err == nil && decoded.Seq != r.seq {
		err = errors.New("it does not hold this event")
	}
	if err != nil {
		s.logger.Error(
			"an event's row is unreadable",
			zap.Uint64("seq", r.seq),
			zap.ByteString("event_id", r.id),
			zap.Error(err),
		)
		s.damage.add(
			"Some rows in postern_events cannot be read. Their events become dead: see `caddy postern list --state dead`.",
		)
		decoded = r.newPlaceholder()
	}
	for i, encoded := range r.deliveries {
		if encoded == nil {
			decoded.Skipped = cmp.Or(
				decoded.Skipped,
				&event.Skip{State: event.State(r.states[i]), Reason: unreadableReason, At: r.getFinished()},
			)
			continue
		}
		delivery := decoded.AddDelivery(s.decodeDelivery(r, i))
		if err != nil {
			delivery.Reason = unreadableReason
		}
	}
	if decoded.Skipped == nil && decoded.Deliveries == nil {
		s.damage.add("Some rows in postern_deliveries are missing, so their events are not delivered.")
	}
	return decoded
}

func (r *eventRow) getFinished() event.Time { return event.Time(cmp.Or(r.finished, r.received)) }

func (r *eventRow) newPlaceholder() *event.Event {
	key := binary.BigEndian.AppendUint64([]byte(placeholderPrefix), uint64(r.received))
	key = binary.BigEndian.AppendUint64(key, r.seq)
	return &event.Event{
		Seq:      r.seq,
		Endpoint: r.endpoint,
		ID:       string(r.id),
		Type:     string(r.eventType),
		Identity: dedupe.Identity{
			IDs: []dedupe.Key{dedupe.Key(key)},
		},
		Received: event.Time(r.received),
		HasBody:  r.hasBody,
	}
}

func isPlaceholder(e *event.Event) bool {
	return e != nil && len(e.Identity.IDs) == 1 && bytes.HasPrefix(e.Identity.IDs[0][:], []byte(placeholderPrefix))
}

// decodeDelivery makes an unreadable delivery from its other columns, without its history.
func (s *Store) decodeDelivery(r *eventRow, i int) (delivery event.Delivery) {
	if event.Decoding.Unmarshal(r.deliveries[i], &delivery) == nil && delivery.Target == r.targets[i] {
		return delivery
	}
	s.damage.add("Some rows in postern_deliveries cannot be read, so their attempts are missing from the timelines.")
	delivery = event.Delivery{
		Target:   r.targets[i],
		OrderKey: uint64(r.partitionKeys[i]),
		State:    event.State(r.states[i]),
	}
	if delivery.State == event.Held {
		delivery.State, delivery.Held = event.Pending, true
	} else if delivery.State.Finished() {
		delivery.Finished = r.getFinished()
	}
	return delivery
}

// decodeRecord reports damage to the message in the result.
func (s *Store) decodeRecord(e *event.Event, message []byte) *event.Record {
	record := &event.Record{Event: e}
	if !e.HasBody {
		return record
	}
	if err := event.Decoding.Unmarshal(message, &record.Message); err != nil {
		record.Message, record.Damage = nil, fmt.Sprint("damaged record: ", err)
		s.damage.add(
			"Some rows in postern_messages are missing or cannot be read. Events that were still to be delivered become dead.",
		)
	}
	return record
}
