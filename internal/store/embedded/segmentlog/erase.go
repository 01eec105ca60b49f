package segmentlog

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
)

var zeros [64 << 10]byte

// Delete removes a sealed segment. The removal is durable after SyncDir.
func (l *Log) Delete(segment uint32) error {
	l.readers.Remove(segment)
	if err := os.Remove(l.Path(segment)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	delete(l.sizes, segment)
	return nil
}

// EraseUnused overwrites with zeros all of a segment's first size bytes that are in none of the live extents.
func (l *Log) EraseUnused(segment uint32, size int64, live []Extent) error {
	file, err := os.OpenFile(l.Path(segment), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	live = slices.SortedFunc(slices.Values(live), func(a, b Extent) int { return cmp.Compare(a.Offset, b.Offset) })
	buffer := make([]byte, len(zeros))
	var from int64
	for _, extent := range append(live, Extent{Offset: size}) {
		err = cmp.Or(err, writeZeros(file, from, min(extent.Offset, size), buffer))
		// A damaged record's extent may lie inside another.
		from = max(from, extent.Offset+extent.Length)
	}
	return errors.Join(err, file.Sync(), file.Close())
}

// writeZeros overwrites a range of file, and skips what is zeros already.
func writeZeros(file *os.File, from, to int64, buffer []byte) error {
	for ; from < to; from += int64(len(buffer)) {
		count, err := file.ReadAt(buffer[:min(to-from, int64(len(buffer)))], from)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if !bytes.Equal(buffer[:count], zeros[:count]) {
			if _, err := file.WriteAt(zeros[:count], from); err != nil {
				return err
			}
		}
	}
	return nil
}
