package segmentlog

import (
	"bytes"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func openLog(t *testing.T, dir string) *Log {
	log, err := Open(dir)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, log.Close()) })
	return log
}

func appendPayload(t *testing.T, log *Log, content string) Extent {
	extent, err := log.Append(NewPayload(nil, []byte(content)))
	require.NoError(t, err)
	require.NoError(t, log.Sync())
	return extent
}

func appendText(t *testing.T, log *Log, text string) Extent {
	encoded, err := cbor.Marshal(text)
	require.NoError(t, err)
	extent, err := log.AppendRecord('t', encoded)
	require.NoError(t, err)
	require.NoError(t, log.Sync())
	return extent
}

// scanTexts reopens a log and returns the text of each record, or "damaged".
func scanTexts(t *testing.T, dir string, from Position) (texts []string) {
	require.NoError(t, openLog(t, dir).Scan(from, func(record Record) error {
		text := "damaged"
		if record.ChecksumValid {
			require.NoError(t, cbor.Unmarshal(record.Encoded, &text))
		}
		texts = append(texts, text)
		return nil
	}))
	return texts
}

func readSegment(t *testing.T, log *Log, segment uint32) []byte {
	content, err := os.ReadFile(log.Path(segment))
	require.NoError(t, err)
	return content
}

func TestScanVisitsRecordsInOrderFromAPosition(t *testing.T) {
	dir := t.TempDir()
	log := openLog(t, dir)
	appendPayload(t, log, "payload")
	first := appendText(t, log, "first")
	second := appendText(t, log, "second")
	require.NoError(t, log.Seal())
	third := appendText(t, log, "third")

	assert.Equal(t, first.Segment+1, third.Segment)
	assert.Equal(t, third.End(), log.End())
	assert.Equal(t, []string{"first", "second", "third"}, scanTexts(t, dir, Position{}))
	assert.Equal(t, []string{"second", "third"}, scanTexts(t, dir, first.End()))
	assert.Equal(t, []string{"third"}, scanTexts(t, dir, second.End()))
	assert.Empty(t, scanTexts(t, dir, third.End()))
}

func TestATruncatedLastRecordIsNotDamage(t *testing.T) {
	dir := t.TempDir()
	log := openLog(t, dir)
	appendText(t, log, "acknowledged")
	last := appendText(t, log, "truncated")
	for size := last.End().Offset - 1; size >= last.Offset; size-- {
		require.NoError(t, os.Truncate(log.Path(last.Segment), size))
		require.Equal(t, []string{"acknowledged"}, scanTexts(t, dir, Position{}), "size %d", size)
	}
}

func TestAFlippedBitInARecordIsReportedOrHarmless(t *testing.T) {
	dir := t.TempDir()
	log := openLog(t, dir)
	extents := []Extent{appendText(t, log, "first"), appendText(t, log, "second")}
	appendText(t, log, "third")
	intact := readSegment(t, log, 1)
	for i, extent := range extents {
		for offset := extent.Offset; offset < extent.End().Offset; offset++ {
			content := bytes.Clone(intact)
			content[offset] ^= 0x10
			require.NoError(t, os.WriteFile(log.Path(1), content, 0o600))
			expected := []string{"first", "second", "third"}
			if offset >= extent.Offset+markerSize {
				expected[i] = "damaged"
			}
			require.Equal(t, expected, scanTexts(t, dir, Position{}), "offset %d", offset)
		}
	}
}

func TestAPayloadIsNeverScannedAsARecord(t *testing.T) {
	other := openLog(t, t.TempDir())
	appendText(t, other, "from another log")
	dir := t.TempDir()
	log := openLog(t, dir)

	appendPayload(t, log, string(readSegment(t, other, 1)))
	appendText(t, log, "own")

	assert.Equal(t, []string{"own"}, scanTexts(t, dir, Position{}))
}

func TestReadsReportDamage(t *testing.T) {
	log := openLog(t, t.TempDir())
	payload, record := appendPayload(t, log, "payload"), appendText(t, log, "record")
	requireDamage := func(cause string) {
		_, payloadErr := log.ReadPayload(payload)
		_, recordErr := log.ReadRecord(record)
		for _, err := range []error{payloadErr, recordErr} {
			require.ErrorIs(t, err, ErrDamaged)
			require.ErrorContains(t, err, cause)
		}
	}
	require.NoError(t, os.WriteFile(log.Path(1), make([]byte, record.End().Offset), 0o600))
	requireDamage("checksum")
	require.NoError(t, os.Truncate(log.Path(1), 1))
	requireDamage("cut short")
	require.NoError(t, log.Seal())
	require.NoError(t, log.Delete(1))
	requireDamage("missing")
}

func TestMoreSegmentsCanBeReadThanStayOpen(t *testing.T) {
	log := openLog(t, t.TempDir())
	var extents []Extent
	for range maxOpenFiles + 2 {
		extents = append(extents, appendPayload(t, log, "payload"))
		require.NoError(t, log.Seal())
	}
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			for _, extent := range slices.Repeat(extents, 20) {
				_, err := log.ReadPayload(extent)
				assert.NoError(t, err)
			}
		})
	}
	readers.Wait()
}

func TestEraseUnusedZeroesOnlyUnusedBytesWithinSize(t *testing.T) {
	dir := t.TempDir()
	log := openLog(t, dir)
	appendPayload(t, log, "secret")
	appendText(t, log, "secret record")
	payload, record := appendPayload(t, log, "live"), appendText(t, log, "live record")
	size := appendPayload(t, log, "secret").End().Offset
	appendText(t, log, "appended later")

	require.NoError(t, log.EraseUnused(1, size, []Extent{record, payload}))

	assert.NotContains(t, string(readSegment(t, log, 1)), "secret")
	assert.Equal(t, []string{"live record", "appended later"}, scanTexts(t, dir, Position{}))
	_, err := log.ReadPayload(payload)
	assert.NoError(t, err)
}

// The extent in a damaged record may lie inside another event's payload.
func TestEraseUnusedSparesOverlappingExtents(t *testing.T) {
	log := openLog(t, t.TempDir())
	outer := appendPayload(t, log, "the body of an intact event")

	require.NoError(t, log.EraseUnused(1, outer.Length, []Extent{outer, {Segment: 1, Offset: 4, Length: 4}}))

	_, err := log.ReadPayload(outer)
	assert.NoError(t, err)
}

func TestOpenRefusesTheSegmentsOfTwoStores(t *testing.T) {
	dir := t.TempDir()
	first, second := openLog(t, dir), openLog(t, dir)
	appendText(t, first, "first")
	appendText(t, second, "second")

	_, err := Open(dir)

	assert.ErrorContains(t, err, "two different stores")
}

func TestASegmentIsFullAfterItsMaximumAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := openLog(t, t.TempDir())
		appendText(t, log, "first")
		assert.False(t, log.IsFull())
		time.Sleep(maxSegmentAge)
		assert.True(t, log.IsFull())
	})
}
