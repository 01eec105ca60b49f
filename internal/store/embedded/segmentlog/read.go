package segmentlog

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"

	lru "github.com/hashicorp/golang-lru/v2"
)

// maxOpenFiles is how many segments stay open for reading.
const maxOpenFiles = 16

type fileCache = lru.Cache[uint32, *os.File]

func newFileCache() *fileCache {
	closeFile := func(_ uint32, file *os.File) { _ = file.Close() } // nothing was written
	cache, _ := lru.NewWithEvict(maxOpenFiles, closeFile)           // fails only for a size below one
	return cache
}

// ReadPayload returns a payload whose checksum is valid, or an error that may wrap ErrDamaged.
func (l *Log) ReadPayload(extent Extent) ([]byte, error) {
	content := make([]byte, extent.Length)
	if err := l.ReadUnchecked(content, extent); err != nil {
		return nil, err
	}
	if crc32.Checksum(content, castagnoli) != extent.Checksum {
		return nil, fmt.Errorf(
			"%w: segment %d fails its checksum at byte %d",
			ErrDamaged,
			extent.Segment,
			extent.Offset,
		)
	}
	return content, nil
}

// ReadRecord returns the CBOR of a record whose checksum is valid, or an error that may wrap ErrDamaged.
func (l *Log) ReadRecord(extent Extent) ([]byte, error) {
	content := make([]byte, extent.Length)
	if err := l.ReadUnchecked(content, extent); err != nil {
		return nil, err
	}
	record, _ := parseRecord(content, 0)
	if !record.ChecksumValid {
		return nil, fmt.Errorf(
			"%w: segment %d fails its checksum at byte %d",
			ErrDamaged,
			extent.Segment,
			extent.Offset,
		)
	}
	return record.Encoded, nil
}

// ReadUnchecked fills into from the start of extent. A failed read gives ErrDamaged
// too, since a bad sector must not hold up the events behind this one.
func (l *Log) ReadUnchecked(into []byte, extent Extent) error {
	for {
		file, err := l.openForReading(extent.Segment)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w: segment %d is missing", ErrDamaged, extent.Segment)
		} else if err != nil {
			return err
		}
		switch _, err := file.ReadAt(into, extent.Offset); {
		case err == nil:
			return nil
		case errors.Is(err, fs.ErrClosed):
			// Another reader has evicted it from the cache.
		case errors.Is(err, io.EOF):
			return fmt.Errorf("%w: segment %d is cut short", ErrDamaged, extent.Segment)
		default:
			return fmt.Errorf("%w: %w", ErrDamaged, err)
		}
	}
}

func (l *Log) openForReading(segment uint32) (*os.File, error) {
	if file, ok := l.readers.Get(segment); ok {
		return file, nil
	}
	file, err := os.Open(l.Path(segment))
	if err != nil {
		return nil, err
	}
	if earlier, ok, _ := l.readers.PeekOrAdd(segment, file); ok {
		return earlier, file.Close()
	}
	return file, nil
}
