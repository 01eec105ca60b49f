package index

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// A Row is an event with its deliveries, and where the log holds its parts. One that the index has is never changed.
type Row struct {
	Event   *event.Event              `cbor:"1,keyasint"`
	Message segmentlog.Extent         `cbor:"2,keyasint,omitzero"`
	Replies map[int]segmentlog.Extent `cbor:"3,keyasint,omitempty"`
	// EventRecord has the whole row as it once was.
	EventRecord segmentlog.Extent `cbor:"-"`
	// DeliveryRecords has, at each delivery's index, its latest record since then, or the zero extent.
	DeliveryRecords []segmentlog.Extent `cbor:"4,keyasint,omitempty"`
}

// WithEvent returns a copy of the row, with e in it, that can be changed.
func (r *Row) WithEvent(e *event.Event) *Row {
	return &Row{e, r.Message, maps.Clone(r.Replies), r.EventRecord, slices.Clone(r.DeliveryRecords)}
}

// Extents yields each part of the log that the row refers to.
func (r *Row) Extents(yield func(segmentlog.Extent) bool) {
	if !yield(r.EventRecord) || (r.Message.Length > 0 && !yield(r.Message)) {
		return
	}
	for _, record := range r.DeliveryRecords {
		if record.Length > 0 && !yield(record) {
			return
		}
	}
	for _, reply := range r.Replies {
		if !yield(reply) {
			return
		}
	}
}

// trailerSize is that of the EventRecord after a row's CBOR.
const trailerSize = 12

func (r *Row) encode() ([]byte, error) {
	buffer := bytes.NewBuffer(make([]byte, 0, r.EventRecord.Length+256))
	err := cbor.MarshalToBuffer(r, buffer)
	value := binary.BigEndian.AppendUint32(buffer.Bytes(), r.EventRecord.Segment)
	value = binary.BigEndian.AppendUint32(value, uint32(r.EventRecord.Offset))
	return binary.BigEndian.AppendUint32(value, uint32(r.EventRecord.Length)), err
}

func decodeRow(value []byte) (*Row, error) {
	var row Row
	trailer, err := event.Decoding.UnmarshalFirst(value, &row)
	if err != nil || len(trailer) != trailerSize {
		return nil, errors.New("a value is not a row")
	}
	row.EventRecord = segmentlog.Extent{
		Segment: binary.BigEndian.Uint32(trailer),
		Offset:  int64(binary.BigEndian.Uint32(trailer[4:])),
		Length:  int64(binary.BigEndian.Uint32(trailer[8:])),
	}
	return &row, nil
}
