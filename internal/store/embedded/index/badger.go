package index

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/fb"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
)

// badgerOptions spares memory. The memtable size must never shrink: logs left by a
// crash are replayed into one of that size. Badger pools buffers of twice the table
// size, and each would more than double if a memtable did not fit in it.
func badgerOptions(dir string, log *zap.Logger) badger.Options {
	badgerConfig := badger.DefaultOptions(dir).
		WithSyncWrites(false). // the segments are the record
		WithChecksumVerificationMode(options.OnBlockRead).
		WithDetectConflicts(false). // there is one writer
		WithMemTableSize(4 << 20).
		WithBaseTableSize(2 << 20).
		WithBlockSize(32 << 10). // smaller ones waste too much of a buffer
		WithValueThreshold(512 << 10).
		WithNumLevelZeroTables(2). // this and the next two keep down the tables that a compaction builds at once
		WithBaseLevelSize(4 << 20).
		WithLevelSizeMultiplier(3).
		WithNumMemtables(2).
		WithNumCompactors(2).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithValueLogFileSize(2 << 20). // no value is large enough to go there
		WithMetricsEnabled(false).
		WithLogger(badgerLogger{log.Sugar()})
	badgerConfig.TableSizeMultiplier = 1
	return badgerConfig
}

// badgerLogger demotes Badger's routine chatter to debug.
type badgerLogger struct{ *zap.SugaredLogger }

func (l badgerLogger) Warningf(format string, args ...any) { l.Warnf(format, args...) }
func (l badgerLogger) Infof(format string, args ...any)    { l.Debugf(format, args...) }

// ErrCorrupt is wrapped by every error that a rebuild would fix.
var ErrCorrupt = errors.New("the index is damaged")

// classifyError wraps cause in ErrCorrupt, unless it is a fault of the machine.
func classifyError(cause error) error {
	// Badger's errors do not wrap their causes.
	for _, transient := range []error{
		syscall.EMFILE, syscall.ENFILE, syscall.ENOSPC, syscall.ENOMEM, syscall.EACCES, syscall.EPERM, syscall.EROFS,
	} {
		if strings.Contains(cause.Error(), transient.Error()) {
			return fmt.Errorf("opening the index: %w", cause)
		}
	}
	return fmt.Errorf("%w: %w", ErrCorrupt, cause)
}

// openBadger checks the tables first, because Badger reads them on goroutines of its
// own, where a panic over a damaged one would end the process.
func openBadger(dir string, log *zap.Logger) (kv *badger.DB, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			kv, err = nil, classifyError(err)
		}
	}()
	badgerConfig := badgerOptions(dir, log)
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		// No value is in the value log, and a kill can leave a write-ahead log that is empty.
		info, infoErr := entry.Info()
		extension := filepath.Ext(entry.Name())
		isEmptyLog := extension == ".mem" && infoErr == nil && info.Size() == 0
		if extension == ".vlog" || entry.Name() == "DISCARD" || isEmptyLog {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	if err = errors.Join(err, checkTables(badgerConfig)); err != nil {
		return nil, err
	}
	return badger.Open(badgerConfig)
}

func checkTables(badgerConfig badger.Options) error {
	file, err := os.Open(filepath.Join(badgerConfig.Dir, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	manifest, _, err := badger.ReplayManifestFile(file, badgerConfig.ExternalMagicVersion, badgerConfig)
	var buffer bytes.Buffer
	for id := range manifest.Tables {
		err = cmp.Or(err, checkTable(table.NewFilename(id, badgerConfig.Dir), &buffer))
	}
	return err
}

// checkTable verifies the checksums of a table's index and of each of its blocks.
func checkTable(name string, buffer *bytes.Buffer) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	buffer.Reset()
	if _, err := buffer.ReadFrom(file); err != nil {
		return err
	}
	content := buffer.Bytes()
	rest, sum := cutLast(content)
	_, index := cutLast(rest)
	checksumValid := len(index) > 0 && matchesChecksum(index, sum)
	if checksumValid {
		blocks := fb.GetRootAsTableIndex(index, 0)
		for i, blockOffset := 0, new(fb.BlockOffset); checksumValid && i < blocks.OffsetsLength(); i++ {
			blocks.Offsets(blockOffset, i)
			end := int(blockOffset.Offset() + blockOffset.Len())
			checksumValid = end <= len(content) && matchesChecksum(cutLast(content[blockOffset.Offset():end]))
		}
	}
	if !checksumValid {
		return fmt.Errorf("%s fails its checksum", filepath.Base(name))
	}
	return nil
}

// cutLast splits off a last part that is followed by its length. It gives nils if that does not fit.
func cutLast(data []byte) (rest, last []byte) {
	end := len(data) - 4
	if end < 0 || int64(binary.BigEndian.Uint32(data[end:])) > int64(end) {
		return nil, nil
	}
	start := end - int(binary.BigEndian.Uint32(data[end:]))
	return data[:start], data[start:end]
}

func matchesChecksum(data, encoded []byte) bool {
	var sum pb.Checksum
	return len(data) > 0 && proto.Unmarshal(encoded, &sum) == nil &&
		sum.GetAlgo() == pb.Checksum_CRC32C && y.VerifyChecksum(data, &sum) == nil
}
