package migrate

import (
	"context"
	_ "embed"
	"strings"

	"github.com/fxamacker/cbor/v2"
	"github.com/jackc/pgx/v5"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	legacy "github.com/caddy-postern/postern/internal/store/migrate"
)

//go:embed 003_deliveries.finish
var finishSchema3 string

// eventsPerPage bounds the memory that the migration takes.
const eventsPerPage = 2000

// splitDeliveries moves each event's deliveries into rows of their own, and the settings into key-value entries.
func splitDeliveries(ctx context.Context, tx pgx.Tx) error {
	counts := store.Counts{}
	for after := int64(0); ; {
		rows, _ := tx.Query(
			ctx,
			"SELECT seq, endpoint, order_key, state, event FROM postern_events WHERE seq > $1 ORDER BY seq LIMIT $2",
			after,
			eventsPerPage,
		) // the rows repeat any error
		page, err := pgx.CollectRows(rows, pgx.RowToStructByPos[oldEventRow])
		if err != nil {
			return err
		}
		if len(page) == 0 {
			break
		}
		if err := splitPage(ctx, tx, page, counts); err != nil {
			return err
		}
		after = page[len(page)-1].Seq
	}
	var countRows [][]any
	for facet, count := range counts {
		countRows = append(countRows, []any{facet.Endpoint, facet.Target, string(facet.State), 0, count.Events})
	}
	if err := copyRows(ctx, tx, "postern_counts", "endpoint target state shard count", countRows); err != nil {
		return err
	}
	if err := convertSettings(ctx, tx); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, finishSchema3)
	return err
}

func copyRows(ctx context.Context, tx pgx.Tx, table, columns string, rows [][]any) error {
	_, err := tx.CopyFrom(ctx, pgx.Identifier{table}, strings.Fields(columns), pgx.CopyFromRows(rows))
	return err
}

type oldEventRow struct {
	Seq      int64
	Endpoint string
	OrderKey int64
	// States is "billing:delivered default:held", or the state alone for an event with no other target than the default.
	States  string
	Encoded []byte
}

// decode returns, for an event that cannot be read, one that has only what the other columns say.
func (r *oldEventRow) decode() (decoded *event.Event, isReadable bool) {
	var old legacy.Event
	if event.Decoding.Unmarshal(r.Encoded, &old) == nil && old.Seq == uint64(r.Seq) {
		return old.Upgrade(), true
	}
	decoded = &event.Event{Seq: uint64(r.Seq), Endpoint: r.Endpoint}
	for pair := range strings.SplitSeq(r.States, " ") {
		target, name, hasTarget := strings.Cut(pair, ":")
		if !hasTarget {
			target, name = event.SkippedTarget(event.State(pair)), pair
		}
		switch state := event.State(name); {
		case target == "":
			decoded.Skip(state, "", 0)
		case state == event.Held:
			decoded.AddDelivery(
				event.Delivery{Target: target, OrderKey: uint64(r.OrderKey), State: event.Pending, Held: true},
			)
		default:
			decoded.AddDelivery(event.Delivery{Target: target, OrderKey: uint64(r.OrderKey), State: state})
		}
	}
	return decoded, false
}

func splitPage(ctx context.Context, tx pgx.Tx, page []oldEventRow, counts store.Counts) error {
	var seqs []int64
	var encodedEvents [][]byte
	var deliveryRows [][]any
	for _, row := range page {
		e, isReadable := row.decode()
		for _, facet := range store.ListFacets(e.Endpoint, e.TargetStates) {
			counts.Add(facet, 1, 0)
		}
		if isReadable {
			encoded, err := cbor.Marshal(e.WithoutDeliveries())
			if err != nil {
				return err
			}
			seqs, encodedEvents = append(seqs, row.Seq), append(encodedEvents, encoded)
		}
		if e.Skipped != nil {
			state := e.Skipped.State
			deliveryRows = append(
				deliveryRows,
				[]any{row.Seq, event.SkippedTarget(state), -1, e.Endpoint, string(state), 0, nil, false, false, nil},
			)
		}
		for position := range e.Deliveries {
			delivery := &e.Deliveries[position]
			encoded, err := cbor.Marshal(delivery)
			if err != nil {
				return err
			}
			schedule := delivery.Retry.GetSchedule(event.Now())
			var due *int64
			if delivery.Queued() {
				due = new(int64(schedule.Due))
			}
			deliveryRows = append(deliveryRows, []any{
				row.Seq, delivery.Target, position, e.Endpoint, string(delivery.EffectiveState()),
				int64(e.Partition(delivery).Key), due, schedule.Strict, schedule.IsRetry, encoded,
			})
		}
	}
	const columns = "seq target position endpoint state partition_key due is_strict is_retry delivery"
	if err := copyRows(ctx, tx, "postern_deliveries", columns, deliveryRows); err != nil {
		return err
	}
	_, err := tx.Exec(
		ctx,
		`UPDATE postern_events SET event = new.event FROM unnest($1::bigint[], $2::bytea[]) AS new (seq, event)
		WHERE postern_events.seq = new.seq AND postern_events.seq BETWEEN $3 AND $4`,
		seqs,
		encodedEvents,
		page[0].Seq,
		page[len(page)-1].Seq,
	)
	return err
}

func convertSettings(ctx context.Context, tx pgx.Tx) error {
	values := map[string][]byte{}
	var endpoint string
	var encoded, chart []byte
	rows, _ := tx.Query(ctx, "SELECT endpoint, settings, traffic FROM postern_endpoints") // the rows repeat any error
	_, err := pgx.ForEachRow(rows, []any{&endpoint, &encoded, &chart}, func() error {
		values[store.ChartPrefix+endpoint] = chart
		if encoded == nil {
			return nil
		}
		var old legacy.Settings
		err := event.Decoding.Unmarshal(encoded, &old)
		old.AddValues(values, endpoint, event.Now())
		return err
	})
	if err != nil {
		return err
	}
	var valueRows [][]any
	for key, value := range values {
		if len(value) > 0 {
			valueRows = append(valueRows, []any{[]byte(key), value})
		}
	}
	return copyRows(ctx, tx, "postern_values", "key value", valueRows)
}
