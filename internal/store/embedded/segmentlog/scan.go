package segmentlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/fxamacker/cbor/v2"
)

// A Record is as Scan found it. Its slices are valid only until the visitor returns.
type Record struct {
	Kind          byte
	Extent        Extent
	ChecksumValid bool
	// Encoded is its CBOR. If the checksum is not valid, that may be wrong, or nil.
	Encoded []byte
	// Surroundings, if the checksum is not valid, is all from the previous intact record to the next marker.
	Surroundings []byte
}

// parseRecord reads the record at an offset, whatever its marker, and the offset
// of the previous record. If it is cut off, the result has as much of it as there is.
func parseRecord(content []byte, offset int64) (record Record, previous int64) {
	if offset+headerSize > int64(len(content)) {
		return Record{}, 0
	}
	header, rest := content[offset+markerSize:offset+headerSize], content[offset+headerSize:]
	length := int64(binary.BigEndian.Uint32(header[1:]))
	record = Record{
		Kind:    header[0],
		Extent:  Extent{Offset: offset, Length: headerSize + length},
		Encoded: rest[:min(length, int64(len(rest)))],
	}
	record.ChecksumValid = length > 0 && length <= int64(len(rest)) &&
		NewPayload(header[:9], record.Encoded).checksum == binary.BigEndian.Uint32(header[9:])
	return record, int64(binary.BigEndian.Uint32(header[5:]))
}

// Scan visits the records from a position to the end of the log, damaged ones included.
// It leaves out one that a crash cut off before it was acknowledged, and those that were erased.
func (l *Log) Scan(from Position, visit func(Record) error) error {
	var content []byte
	for _, segment := range slices.Sorted(maps.Keys(l.sizes)) {
		base := Position{Segment: segment}
		if segment == from.Segment {
			base.Offset = from.Offset
		}
		size := l.sizes[segment] - base.Offset
		if segment < from.Segment || segment <= l.lastUnmarked || size <= 0 {
			continue
		}
		file, err := os.OpenFile(l.Path(segment), os.O_RDWR, 0)
		if err != nil {
			return err
		}
		content = slices.Grow(content[:0], int(size))[:size]
		_, err = file.ReadAt(content, base.Offset)
		// A kill may have come before the sync, and a copy must not be called a duplicate of what is not durable.
		if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
			return err
		}
		if err := l.scanSegment(base, content, visit); err != nil {
			return err
		}
	}
	return nil
}

// scanSegment takes a segment's content from base on. Offsets here count from there.
func (l *Log) scanSegment(base Position, content []byte, visit func(Record) error) error {
	visitAtBase := func(record Record) error {
		record.Extent.Segment, record.Extent.Offset = base.Segment, base.Offset+record.Extent.Offset
		return visit(record)
	}
	// intactEnd is the end of the last intact record, and searchFrom where the search for a marker goes on.
	for intactEnd, searchFrom := int64(0), int64(0); ; {
		distance := bytes.Index(content[searchFrom:], l.marker)
		if distance < 0 {
			return nil
		}
		offset := searchFrom + int64(distance)
		record, previous := parseRecord(content, offset)
		if !record.ChecksumValid {
			searchFrom = offset + markerSize
			if damaged, ok := l.salvage(record, content, intactEnd, offset); ok {
				if err := visitAtBase(damaged); err != nil {
					return err
				}
			}
			continue
		}
		// The previous record may have lost only its marker. If it was erased, it is zeros and not valid.
		// A segment's first record has zero there too, and then a payload is at that offset.
		hasPrevious := previous > 0 || l.resemblesMarker(content)
		previous -= base.Offset
		if hasPrevious && previous >= intactEnd && previous < offset {
			if unmarked, _ := parseRecord(content, previous); unmarked.ChecksumValid {
				if err := visitAtBase(unmarked); err != nil {
					return err
				}
			}
		}
		if err := visitAtBase(record); err != nil {
			return err
		}
		intactEnd = offset + record.Extent.Length
		searchFrom = intactEnd
	}
}

// resemblesMarker reports whether content begins with at least half of the marker's bytes, which no sender knows.
func (l *Log) resemblesMarker(content []byte) bool {
	matchCount := 0
	for i, expected := range l.marker {
		if content[i] == expected {
			matchCount++
		}
	}
	return matchCount >= markerSize/2
}

// salvage completes a record at offset whose checksum is not valid. ok is false if that is no sign of damage.
func (l *Log) salvage(record Record, content []byte, intactEnd, offset int64) (damaged Record, ok bool) {
	end := int64(len(content))
	distance := bytes.Index(content[offset+markerSize:], l.marker)
	if distance >= 0 {
		end = offset + markerSize + int64(distance)
	}
	var item cbor.RawMessage
	_, err := cbor.UnmarshalFirst(content[min(offset+headerSize, end):end], &item)
	cutOff := record.Kind == 0 || int64(len(record.Encoded)) < record.Extent.Length-headerSize
	// A crash came before it was acknowledged, or in the middle of its erasure.
	if (distance < 0 && cutOff && err != nil) || bytes.HasSuffix(record.Encoded, zeros[:16]) {
		return Record{}, false
	}
	record.Extent.Offset, record.Encoded, record.Surroundings = offset, item, content[intactEnd:end]
	return record, true
}
