package postgres

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fxamacker/cbor/v2"
	"github.com/jackc/pgx/v5"

	"github.com/caddy-postern/postern/internal/event"
)

// eventStatements gathers a batch's changes to postern_events and postern_deliveries.
type eventStatements struct {
	insertEvents, updateEvents, deleteEvents table
	deleteDeliveries, putDeliveries          table
}

func newEventStatements() *eventStatements {
	return &eventStatements{
		insertEvents: table{
			sql: `INSERT INTO postern_events (seq, endpoint, finished, has_body, event, id, type, received)
			SELECT * FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::boolean[], $5::bytea[], $6::bytea[], $7::bytea[], $8::bigint[])`,
		},
		updateEvents: table{sql: `UPDATE postern_events AS e
			SET endpoint = new.endpoint, finished = new.finished, has_body = new.has_body, event = coalesce(new.event, e.event)
			FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::boolean[], $5::bytea[]) AS new (seq, endpoint, finished, has_body, event)
			WHERE e.seq = new.seq`},
		deleteEvents: table{sql: `WITH deliveries AS (DELETE FROM postern_deliveries WHERE seq = ANY ($1::bigint[]))
			DELETE FROM postern_events WHERE seq = ANY ($1)`},
		deleteDeliveries: table{
			sql: "DELETE FROM postern_deliveries WHERE (seq, target) IN (SELECT * FROM unnest($1::bigint[], $2::text[]))",
		},
		putDeliveries: table{
			sql: `INSERT INTO postern_deliveries (seq, target, position, endpoint, state, partition_key, due, is_strict, is_retry, delivery)
			SELECT * FROM unnest($1::bigint[], $2::text[], $3::integer[], $4::text[], $5::text[],
				$6::bigint[], $7::bigint[], $8::boolean[], $9::boolean[], $10::bytea[])
			ON CONFLICT (seq, target) DO UPDATE SET (endpoint, state, due, is_strict, is_retry, delivery) =
				(excluded.endpoint, excluded.state, excluded.due, excluded.is_strict, excluded.is_retry, excluded.delivery)`,
		},
	}
}

func (b *batch) writeEvents(queries *pgx.Batch, now event.Time) error {
	s := newEventStatements()
	for _, orphan := range b.orphans {
		s.deleteDeliveries.add(orphan.Seq, orphan.Partition.Target)
	}
	for _, seq := range slices.Sorted(maps.Keys(b.after)) {
		if b.after[seq] == nil {
			s.deleteEvents.add(seq)
		} else if err := s.addChange(b.before[seq], b.after[seq], now); err != nil {
			return err
		}
	}
	for _, statement := range []*table{&s.insertEvents, &s.updateEvents, &s.deleteEvents, &s.deleteDeliveries, &s.putDeliveries} {
		statement.queue(queries)
	}
	return nil
}

// addChange writes only the deliveries that differ. before is nil for a new event.
func (s *eventStatements) addChange(before, after *event.Event, now event.Time) (err error) {
	eventChanged, positions := event.Diff(before, after)
	var encoded []byte
	// A placeholder replaces the unreadable row.
	if eventChanged || isPlaceholder(after) {
		encoded, err = cbor.Marshal(after.WithoutDeliveries())
		if err != nil {
			return err
		}
	}
	finished := int64(after.Finished())
	if before == nil {
		s.insertEvents.add(after.Seq, after.Endpoint, finished, after.HasBody, encoded,
			[]byte(after.ID), toTypeColumn(after.Type), int64(after.Received))
	} else if encoded != nil || before.Finished() != after.Finished() {
		s.updateEvents.add(after.Seq, after.Endpoint, finished, after.HasBody, encoded)
	}

	if eventChanged {
		s.replaceSkip(before, after)
	}
	for position := range after.Deliveries {
		if slices.Contains(positions, position) || before.Endpoint != after.Endpoint {
			err = cmp.Or(err, s.addDelivery(after, position, now))
		}
	}
	return err
}

// replaceSkip maintains the one row of an event that has no deliveries.
func (s *eventStatements) replaceSkip(before, after *event.Event) {
	if before != nil && before.Skipped != nil {
		s.deleteDeliveries.add(before.Seq, event.SkippedTarget(before.Skipped.State))
	}
	if skip := after.Skipped; skip != nil {
		s.putDeliveries.add(
			after.Seq,
			event.SkippedTarget(skip.State),
			-1,
			after.Endpoint,
			string(skip.State),
			0,
			nil,
			false,
			false,
			nil,
		)
	}
}

func (s *eventStatements) addDelivery(e *event.Event, position int, now event.Time) error {
	delivery := &e.Deliveries[position]
	schedule := delivery.Retry.GetSchedule(now)
	var due *int64
	if delivery.Queued() {
		due = new(int64(schedule.Due))
	}
	encoded, err := cbor.Marshal(delivery)
	s.putDeliveries.add(e.Seq, delivery.Target, position, e.Endpoint, string(delivery.EffectiveState()),
		int64(e.Partition(delivery).Key), due, schedule.Strict, schedule.IsRetry, encoded)
	return err
}
