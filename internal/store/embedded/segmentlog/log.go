// Package segmentlog is the embedded store's record: a directory of append-only segment files.
//
// A segment is a run of payloads and records. A payload has no framing: only an Extent says where
// it is. A record is found by the marker that begins it:
//
//	marker (8 bytes), kind (1), length (4), offset of the previous record (4), CRC-32C (4), CBOR
//
// The marker is random and is in the file's name, so no sender can put a record in a payload.
// A file whose name has no marker holds only payloads.
package segmentlog

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"time"
)

// A new segment is begun once the last has reached either limit.
const (
	maxSegmentSize = 64 << 20
	maxSegmentAge  = time.Hour
)

const (
	markerSize = 8
	headerSize = markerSize + 13
)

var (
	// ErrDamaged marks stored bytes that are not what was written. Trying again will not help.
	ErrDamaged = errors.New("damaged record")
	// ErrDeleted means that the files are no longer those that were opened.
	ErrDeleted = errors.New("the store's files were deleted or replaced while it was running")
)

// An Extent locates a payload, or without a checksum, a record.
type Extent struct {
	_        struct{} `cbor:",toarray"`
	Segment  uint32
	Offset   int64
	Length   int64
	Checksum uint32
}

// End returns the position after the extent.
func (e Extent) End() Position { return Position{Segment: e.Segment, Offset: e.Offset + e.Length} }

// A Position is a point in the log.
type Position struct {
	_       struct{} `cbor:",toarray"`
	Segment uint32
	Offset  int64
}

// A Payload is Head followed by Body. The caller makes it, so that the one writer has less to do.
type Payload struct {
	Head, Body []byte
	checksum   uint32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// NewPayload computes the checksum.
func NewPayload(head, body []byte) Payload {
	return Payload{head, body, crc32.Update(crc32.Checksum(head, castagnoli), castagnoli, body)}
}

// Size returns the payload's in bytes.
func (p Payload) Size() int64 { return int64(len(p.Head) + len(p.Body)) }

// A Log appends to its newest segment. A file is never appended to again after it has been closed.
// The Read methods and EraseUnused are safe for concurrent use. The caller serialises all others.
type Log struct {
	// Immutable once set. Segments up to lastUnmarked have no marker.
	dir          string
	marker       []byte
	lastUnmarked uint32
	readers      *fileCache

	// sizes has the durable size of each segment.
	sizes  map[uint32]int64
	lastID uint32
	// active is nil until there is something to append.
	active *activeSegment
	buffer *bufio.Writer
}

type activeSegment struct {
	file       *os.File
	identity   fs.FileInfo
	created    time.Time
	size       int64
	lastRecord int64
}

var segmentName = regexp.MustCompile(`^(\d{10})(?:-([0-9a-f]{16}))?\.seg$`)

// Open lists the segments in dir, which must exist.
func Open(dir string) (*Log, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	l := &Log{dir: dir, sizes: map[uint32]int64{}, readers: newFileCache(), buffer: bufio.NewWriterSize(nil, 256<<10)}
	for _, entry := range entries {
		parts := segmentName.FindStringSubmatch(entry.Name())
		if parts == nil {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		id, _ := strconv.ParseUint(parts[1], 10, 32) // the pattern has checked both parts
		marker, _ := hex.DecodeString(parts[2])
		l.sizes[uint32(id)] = info.Size()
		l.SkipPast(uint32(id))
		switch {
		case len(marker) == 0:
			l.lastUnmarked = max(l.lastUnmarked, uint32(id))
		case l.marker != nil && !bytes.Equal(l.marker, marker):
			return nil, errors.New(
				"the segments directory has files of two different stores; move those that do not belong",
			)
		default:
			l.marker = marker
		}
	}
	if l.marker == nil {
		l.marker = make([]byte, markerSize)
		_, _ = rand.Read(l.marker) // never fails
	}
	return l, nil
}

// Path returns the name of a segment's file.
func (l *Log) Path(segment uint32) string {
	if segment <= l.lastUnmarked {
		return filepath.Join(l.dir, fmt.Sprintf("%010d.seg", segment))
	}
	return filepath.Join(l.dir, fmt.Sprintf("%010d-%x.seg", segment, l.marker))
}

// Sizes returns the durable size of each segment. Callers must not change or keep it.
func (l *Log) Sizes() map[uint32]int64 { return l.sizes }

// End returns the position after the last durable byte.
func (l *Log) End() Position { return Position{Segment: l.lastID, Offset: l.sizes[l.lastID]} }

// LastUnmarked returns the ID of the last segment that holds only payloads, or zero.
func (l *Log) LastUnmarked() uint32 { return l.lastUnmarked }

// SkipPast makes later segments get higher IDs than this one, which may have been deleted.
func (l *Log) SkipPast(segment uint32) { l.lastID = max(l.lastID, segment) }

// Append buffers a payload. It is durable after Sync.
func (l *Log) Append(payload Payload) (Extent, error) {
	if l.active == nil {
		if err := l.beginSegment(); err != nil {
			return Extent{}, err
		}
	}
	extent := Extent{Segment: l.lastID, Offset: l.active.size, Length: payload.Size(), Checksum: payload.checksum}
	l.active.size += extent.Length
	_, _ = l.buffer.Write(payload.Head) // the next write repeats any error
	_, err := l.buffer.Write(payload.Body)
	return extent, err
}

// AppendRecord buffers a record whose content is one CBOR item.
func (l *Log) AppendRecord(kind byte, encoded []byte) (Extent, error) {
	var previous int64
	if l.active != nil {
		previous = l.active.lastRecord
	}
	header := append(append(make([]byte, 0, headerSize), l.marker...), kind)
	header = binary.BigEndian.AppendUint32(header, uint32(len(encoded)))
	header = binary.BigEndian.AppendUint32(header, uint32(previous))
	header = binary.BigEndian.AppendUint32(header, NewPayload(header[markerSize:], encoded).checksum)
	extent, err := l.Append(Payload{Head: header, Body: encoded})
	if err == nil {
		l.active.lastRecord = extent.Offset
	}
	return extent, err
}

func (l *Log) beginSegment() error {
	l.lastID++
	file, err := os.OpenFile(l.Path(l.lastID), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	l.active = &activeSegment{file: file, created: time.Now()}
	l.buffer.Reset(file)
	l.active.identity, err = file.Stat()
	if err != nil {
		return err
	}
	return SyncDir(l.dir)
}

// Sync makes all that was appended durable. After an error, the log must be closed.
func (l *Log) Sync() error {
	active := l.active
	if active == nil || l.sizes[l.lastID] == active.size {
		return nil
	}
	err := l.buffer.Flush()
	if err == nil {
		err = active.file.Sync()
	}
	if err != nil {
		// After a failed sync the page cache may show what the disk lacks, and a reopen would believe it.
		return errors.Join(err, active.file.Truncate(l.sizes[l.lastID]))
	}
	l.sizes[l.lastID] = active.size
	// Writing to a deleted file succeeds.
	if info, err := os.Stat(active.file.Name()); err != nil || !os.SameFile(info, active.identity) {
		return ErrDeleted
	}
	return nil
}

// IsFull reports whether the newest segment should be sealed.
func (l *Log) IsFull() bool {
	return l.active != nil && (l.active.size >= maxSegmentSize || time.Since(l.active.created) >= maxSegmentAge)
}

// Seal closes the newest segment, so that the next append begins another. What was not synced is lost.
func (l *Log) Seal() error {
	if l.active == nil {
		return nil
	}
	file := l.active.file
	l.active = nil
	return file.Close()
}

// Close releases the log's files.
func (l *Log) Close() error {
	l.readers.Purge()
	return l.Seal()
}

// SyncDir makes the names in dir durable. Windows has no such call.
func SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
