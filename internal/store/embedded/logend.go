package embedded

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// A logEndFile holds where the log ended at its last sync. The index lags by a second, so without this file a
// log that lost its tail after a crash would look intact. It is not synced, since an older position is harmless.
type logEndFile struct {
	file *os.File
	// stored is the position that it had when it was opened, or zero if that was not intact.
	stored segmentlog.Position
}

// logEndSize is that of a segment number, an offset and their checksum.
const logEndSize = 4 + 8 + crc32.Size

func openLogEndFile(storeDir string) (*logEndFile, error) {
	file, err := os.OpenFile(filepath.Join(storeDir, "log-end"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	stored := make([]byte, logEndSize)
	if _, err := file.ReadAt(stored, 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.Join(err, file.Close())
	}
	end := segmentlog.Position{
		Segment: binary.BigEndian.Uint32(stored),
		Offset:  int64(binary.BigEndian.Uint64(stored[4:])),
	}
	if string(encodeLogEnd(end)) != string(stored) {
		end = segmentlog.Position{}
	}
	return &logEndFile{file, end}, nil
}

func encodeLogEnd(end segmentlog.Position) []byte {
	encoded := binary.BigEndian.AppendUint32(make([]byte, 0, logEndSize), end.Segment)
	encoded = binary.BigEndian.AppendUint64(encoded, uint64(end.Offset))
	return binary.BigEndian.AppendUint32(encoded, crc32.ChecksumIEEE(encoded))
}

// write takes a position that is durable in the log.
func (f *logEndFile) write(end segmentlog.Position) {
	_, _ = f.file.WriteAt(encodeLogEnd(end), 0) // the batch is durable, so this must not fail it
}

// checkLogEnd reports a log that is shorter than it was at its last sync.
func (db *database) checkLogEnd(indexedEnd segmentlog.Position) {
	syncedEnd := db.logEnd.stored
	size, exists := db.log.Sizes()[syncedEnd.Segment]
	// A segment is deleted only after the index has been flushed.
	isMissing := !exists && syncedEnd.Segment > indexedEnd.Segment
	if isMissing || (exists && size < syncedEnd.Offset) {
		db.log.SkipPast(syncedEnd.Segment)
		db.damage.add(fmt.Sprintf("Segment %d has lost data that was synced. "+
			"Events from just before the last stop may be missing altogether, so backfill them.", syncedEnd.Segment))
		db.logEnd.write(segmentlog.Position{})
	}
}
