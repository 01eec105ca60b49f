package index

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
)

// scrubBytes is how much of the index one Scrub checks.
const scrubBytes = 64 << 20

// Scrub verifies the checksums of the next few tables. It is not safe for concurrent use with itself.
func (x *Index) Scrub() error {
	tables := x.db.Tables()
	slices.SortFunc(tables, func(a, b badger.TableInfo) int { return cmp.Compare(a.ID, b.ID) })
	var buffer bytes.Buffer
	checkedBytes := 0
	for _, info := range tables {
		if checkedBytes >= scrubBytes {
			return nil
		}
		if info.ID <= x.lastScrubbed {
			continue
		}
		err := checkTable(table.NewFilename(info.ID, x.Dir), &buffer)
		// A compaction may have deleted it meanwhile.
		if err != nil &&
			slices.ContainsFunc(x.db.Tables(), func(now badger.TableInfo) bool { return now.ID == info.ID }) {
			return x.markCorrupt(err)
		}
		x.lastScrubbed = info.ID
		checkedBytes += buffer.Len()
	}
	x.lastScrubbed = 0
	return nil
}

// MeasureSize returns the bytes in the index's tables. It also makes the files the owner's alone, which Badger does not.
func (x *Index) MeasureSize() (size int64, err error) {
	entries, err := os.ReadDir(x.Dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			continue // a compaction has deleted it
		}
		if filepath.Ext(entry.Name()) == ".sst" {
			size += info.Size()
		}
		if info.Mode().Perm() != 0o600 {
			// Some file systems have no modes. The directory keeps others out anyway.
			_ = os.Chmod(filepath.Join(x.Dir, entry.Name()), 0o600)
		}
	}
	return size, err
}

// Exists reports whether the index's files are still there.
func (x *Index) Exists() bool {
	_, err := os.Stat(filepath.Join(x.Dir, badger.ManifestFilename))
	return !errors.Is(err, fs.ErrNotExist)
}

var flushKey = []byte("!flush")

// flushMemtable drops a live key, which is Badger's only way to write its memtable to a table. The caller holds flushMu.
func (x *Index) flushMemtable() error {
	w := x.newWriter()
	w.set(flushKey, nil)
	if err := w.close(); err != nil {
		return err
	}
	x.renewSnapshot(func() {}) // the older one would keep what was deleted since
	return x.db.DropPrefix(flushKey)
}

// MarkComplete records that the index has the present format and may be trusted at the next start.
// It goes into a table, since damage to a write-ahead log must not look like a lost index.
func (x *Index) MarkComplete() error {
	x.flushMu.Lock()
	defer x.flushMu.Unlock()
	w := x.newWriter()
	setEncoded(w, formatKey, Format)
	if err := w.close(); err != nil {
		return err
	}
	x.format = Format
	return x.flushMemtable()
}

// Compact gets deleted rows out of the files. Badger's own compactions follow writes, and not time.
func (x *Index) Compact() error {
	x.flushMu.Lock()
	err := x.flushMemtable()
	x.flushMu.Unlock()
	if err != nil {
		return err
	}
	return x.db.Flatten(1)
}

// Sync makes all that has been flushed durable.
func (x *Index) Sync() error { return x.db.Sync() }
