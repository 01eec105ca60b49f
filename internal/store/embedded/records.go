package embedded

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// The kinds of record in the log. An event is its last event record, with the delivery records after that applied in order.
const (
	// eventRecordKind is an index.Row with no DeliveryRecords. It is written when an event arrives, so that
	// its deliveries begin with it atomically, and when something other than a delivery changes.
	eventRecordKind = 'r'
	// deliveryRecordKind is a deliveryRecord. It is written when one delivery changes.
	deliveryRecordKind = 'd'
	// valueRecordKind is a valueRecord.
	valueRecordKind = 'v'
)

// A deliveryRecord replaces one delivery. Its numbers are not those of an index.Row, so that neither decodes as the other.
type deliveryRecord struct {
	Seq      uint64          `cbor:"5,keyasint"`
	Delivery *event.Delivery `cbor:"6,keyasint"`
	// Replies are all that its history refers to.
	Replies map[int]segmentlog.Extent `cbor:"7,keyasint,omitempty"`
	// EventID lets an operator tell whose record it is in a copy of damaged bytes.
	EventID string `cbor:"8,keyasint,omitempty"`
}

func newDeliveryRecord(row *index.Row, deliveryIndex int) *deliveryRecord {
	record := &deliveryRecord{
		Seq: row.Event.Seq, Delivery: &row.Event.Deliveries[deliveryIndex], Replies: row.Replies, EventID: row.Event.ID,
	}
	if len(row.Event.Deliveries) > 1 {
		record.Replies = map[int]segmentlog.Extent{}
		for _, step := range record.Delivery.History {
			if extent, ok := row.Replies[step.Reply]; ok {
				record.Replies[step.Reply] = extent
			}
		}
	}
	return record
}

// applyTo returns a copy of row with the record, which is at extent, applied.
func (r *deliveryRecord) applyTo(row *index.Row, extent segmentlog.Extent) *index.Row {
	changed := row.WithEvent(row.Event.Clone())
	deliveryIndex := findDelivery(changed.Event, r.Delivery.Target)
	if deliveryIndex < 0 {
		// The event record that added it was damaged.
		deliveryIndex = len(changed.Event.Deliveries)
		changed.Event.AddDelivery(*r.Delivery)
	}
	changed.Event.Deliveries[deliveryIndex] = *r.Delivery
	for number, reply := range r.Replies {
		setReply(changed, number, reply)
	}
	dropUnreferenced(changed)
	setDeliveryRecord(changed, deliveryIndex, extent)
	return changed
}

func findDelivery(e *event.Event, target string) int {
	return slices.IndexFunc(e.Deliveries, func(d event.Delivery) bool { return d.Target == target })
}

func setReply(row *index.Row, number int, extent segmentlog.Extent) {
	if row.Replies == nil {
		row.Replies = map[int]segmentlog.Extent{}
	}
	row.Replies[number] = extent
}

func setDeliveryRecord(row *index.Row, deliveryIndex int, extent segmentlog.Extent) {
	if missing := deliveryIndex + 1 - len(row.DeliveryRecords); missing > 0 {
		row.DeliveryRecords = append(row.DeliveryRecords, make([]segmentlog.Extent, missing)...)
	}
	row.DeliveryRecords[deliveryIndex] = extent
}

// dropUnreferenced removes the payloads that the row's event no longer has.
func dropUnreferenced(row *index.Row) {
	if !row.Event.HasBody {
		row.Message = segmentlog.Extent{}
	}
	maps.DeleteFunc(row.Replies, func(number int, _ segmentlog.Extent) bool { return !row.Event.KeepsReply(number) })
}

// A valueRecord sets a key-value entry. One with no value stays in the log, so that a rebuild cannot find an older one.
type valueRecord struct {
	Key   string `cbor:"8,keyasint"`
	Value []byte `cbor:"9,keyasint,omitempty"`
}

// encodeMessage returns the message's CBOR without its body, and then the raw body.
func encodeMessage(message event.Message) (segmentlog.Payload, error) {
	body := message.Body
	message.Body = nil
	head, err := cbor.Marshal(&message)
	return segmentlog.NewPayload(head, body), err
}

func decodeMessage(content []byte) (*event.Message, error) {
	var message event.Message
	body, err := event.Decoding.UnmarshalFirst(content, &message)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", segmentlog.ErrDamaged, err)
	}
	message.Body = body
	return &message, nil
}

// readRecord returns a row's event and message. Damage is reported in the result.
func (db *database) readRecord(row *index.Row) (*event.Record, error) {
	record := &event.Record{Event: row.Event}
	if !row.Event.HasBody {
		return record, nil
	}
	content, err := db.log.ReadPayload(row.Message)
	if err == nil {
		record.Message, err = decodeMessage(content)
	}
	if errors.Is(err, segmentlog.ErrDamaged) {
		record.Damage = err.Error()
		db.damage.add("Some events' bodies cannot be read. Those that were still to be delivered become dead: " +
			"see `caddy postern list --state dead`.")
		return record, nil
	}
	return record, err
}

// readWholeRecord is readRecord with the replies, and a copy of the event. A damaged reply is left out.
func (db *database) readWholeRecord(row *index.Row) (*event.Record, error) {
	record, err := db.readRecord(row)
	if err != nil {
		return nil, err
	}
	record.Event, record.Replies = row.Event.Clone(), map[int][]byte{}
	for number, extent := range row.Replies {
		reply, err := db.log.ReadPayload(extent)
		if err == nil {
			record.Replies[number] = reply
		} else if !errors.Is(err, segmentlog.ErrDamaged) {
			return nil, err
		}
	}
	return record, nil
}
