package index

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

var errInjected = errors.New("injected failure")

// A testIndex is an index that can be reopened, and is closed when the test ends.
type testIndex struct {
	*Index
	t *testing.T
}

func newTestIndex(t *testing.T) *testIndex {
	t.Parallel()
	x := &testIndex{t: t}
	x.open(t.TempDir())
	t.Cleanup(func() { require.NoError(t, x.Close()) })
	require.NoError(t, errors.Join(x.Flush(), x.MarkComplete()))
	return x
}

func (x *testIndex) open(dir string) {
	opened, err := Open(Options{Dir: dir, Logger: zap.NewNop(), PrepareWrite: func() error { return nil }})
	require.NoError(x.t, err)
	x.Index = opened
}

// reopen drops what was not flushed, and returns the result of Load.
func (x *testIndex) reopen() (map[string]segmentlog.Extent, error) {
	require.NoError(x.t, x.Close())
	x.open(x.Dir)
	return x.Load()
}

func (x *testIndex) requireReopen() {
	_, err := x.reopen()
	require.NoError(x.t, err)
}

// failAfter lets count transactions commit, and fails the later ones.
func (x *testIndex) failAfter(count int) {
	x.PrepareWrite = func() error {
		count--
		if count < 0 {
			return errInjected
		}
		return nil
	}
}

func (x *testIndex) replaceRow(before, after *Row) {
	x.Apply(&Changes{Rows: []RowChange{{Before: before, After: after}}})
}

func (x *testIndex) listRows(blockID uint64) (rows []*Row) {
	require.NoError(x.t, x.ScanBlock(blockID, func(row *Row) { rows = append(rows, row) }))
	return rows
}

// newRow returns a pending row that is padded with size bytes.
func newRow(seq uint64, size int) *Row {
	return &Row{
		Event: &event.Event{
			Seq: seq, Endpoint: "shop", ID: fmt.Sprint("evt_", seq), Received: event.Time(seq),
			Deliveries: []event.Delivery{{Target: "default", State: event.Pending, Reason: strings.Repeat("r", size)}},
		},
		EventRecord: segmentlog.Extent{Segment: 1, Offset: int64(seq) * 100, Length: 100},
	}
}

func TestChangesAreVisibleAtOnceAndStoredByAFlush(t *testing.T) {
	x, row, key := newTestIndex(t), newRow(1, 0), dedupe.Key{1}
	changes := &Changes{
		Rows: []RowChange{{After: row}}, Keys: map[dedupe.Key]uint64{key: 1}, NextSeq: 2, End: row.EventRecord.End(),
		Values: map[string]segmentlog.Extent{"key": {Segment: 1, Length: 50}},
	}
	checkChanges := func() {
		assert.Equal(t, []*Row{row}, x.listRows(0))
		seq, err := x.FindKey(key)
		require.NoError(t, err)
		assert.Equal(t, uint64(1), seq)
		found, err := x.NewSearch(store.Filter{ID: "evt_1"}).MatchBlock(0, nil)
		require.NoError(t, err)
		assert.Equal(t, []*event.Event{row.Event}, found)
		assert.Equal(t, changes.End, x.GetCheckpoint().End)
		assert.Equal(t, map[uint32]Usage{1: {LiveBytes: 100, Blocks: []uint64{0}}}, x.GetUsages())
	}
	x.Apply(changes)
	checkChanges()
	x.requireReopen()
	assert.Empty(t, x.listRows(0))
	assert.Zero(t, x.GetCheckpoint().End)

	x.Apply(changes)
	require.NoError(t, x.Flush())
	values, err := x.reopen()
	require.NoError(t, err)
	assert.Equal(t, changes.Values, values)
	checkChanges()
}

func TestACachedRowIsNotReturnedAfterAChange(t *testing.T) {
	x, row := newTestIndex(t), newRow(1, 0)
	x.replaceRow(nil, row)
	require.NoError(t, x.Flush())
	_, err := x.GetRowAndCache(1)
	require.NoError(t, err)

	x.replaceRow(row, nil)
	require.NoError(t, x.Flush())

	_, err = x.GetRow(1)
	assert.ErrorIs(t, err, store.ErrNotFound)
}

func TestARowLargerThanATransactionIsStoredAndLeavesNoChunks(t *testing.T) {
	x := newTestIndex(t)
	var before *Row
	for _, after := range []*Row{newRow(1, 2<<20), newRow(1, 1<<20), newRow(1, 0), newRow(1, 1<<20)} {
		x.replaceRow(before, after)
		require.NoError(t, x.Flush())
		x.requireReopen()
		require.True(t, assert.ObjectsAreEqual([]*Row{after}, x.listRows(0)))
		before = after
	}
	x.replaceRow(before, nil)
	require.NoError(t, x.Flush())
	assert.Empty(t, listChunkKeys(x.snapshot))
}

func TestAFailedFlushIsCompletedByTheNext(t *testing.T) {
	x, large, small := newTestIndex(t), newRow(1, 1<<20), newRow(1, 0)
	x.replaceRow(nil, large)
	require.NoError(t, x.Flush())
	x.replaceRow(large, small)
	x.failAfter(0)
	require.ErrorIs(t, x.Flush(), errInjected)
	x.replaceRow(nil, newRow(2, 0))
	expected := []*Row{small, newRow(2, 0)}
	assert.Equal(t, expected, x.listRows(0))

	x.failAfter(100)
	require.NoError(t, x.Flush())

	x.requireReopen()
	assert.Equal(t, expected, x.listRows(0))
	assert.Empty(t, listChunkKeys(x.snapshot), "the chunks of the replaced row")
}

func TestAnInterruptedFlushLeavesCountsThatMatchTheRows(t *testing.T) {
	const rowCount = 2 * BlockSize
	for commitCount := range 4 {
		t.Run(fmt.Sprint(commitCount), func(t *testing.T) {
			x := newTestIndex(t)
			for seq := range uint64(rowCount) {
				x.replaceRow(nil, newRow(seq+1, 3000))
			}
			x.Apply(&Changes{End: segmentlog.Position{Segment: 1, Offset: 1}})
			x.failAfter(commitCount)
			require.ErrorIs(t, x.Flush(), errInjected)

			x.requireReopen()

			eventCount, pendingCount := x.CountRows()
			storedCount := len(x.listRows(0)) + len(x.listRows(1)) + len(x.listRows(2))
			assert.Equal(t, storedCount, eventCount)
			assert.Equal(t, storedCount, pendingCount)
			assert.Zero(t, x.GetCheckpoint().End, "the log must be replayed")
		})
	}
}

func TestAMissingRowMarksTheIndexCorrupt(t *testing.T) {
	x := newTestIndex(t)
	x.replaceRow(nil, newRow(1, 0))
	require.NoError(t, x.Flush())
	w := x.newWriter()
	w.delete(numberedKey(rowPrefix, 1))
	require.NoError(t, w.close())

	require.ErrorIs(t, x.ScanBlock(0, func(*Row) {}), ErrCorrupt)
	assert.Error(t, x.Corrupt().Err())
}

func TestOpenReportsADamagedTable(t *testing.T) {
	dir := t.TempDir()
	x := &testIndex{t: t}
	x.open(dir)
	require.NoError(t, errors.Join(x.Flush(), x.Close()))
	tables, err := filepath.Glob(filepath.Join(dir, "*.sst"))
	require.NoError(t, err)
	content, err := os.ReadFile(tables[0])
	require.NoError(t, err)
	content[0] ^= 1
	require.NoError(t, os.WriteFile(tables[0], content, 0o600))

	_, err = Open(x.Options)

	assert.ErrorIs(t, err, ErrCorrupt)
}
