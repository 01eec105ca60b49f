package embedded

import (
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
)

// FuzzSegment reads a row's record from a file with any content. The result is
// the message that was written, or a report of damage.
func FuzzSegment(f *testing.F) {
	arrival := sample{ID: "a"}.Arrival()
	arrival.Event.HasBody = true
	written, err := encodeMessage(*arrival.Message)
	require.NoError(f, err)
	log, err := segmentlog.Open(f.TempDir())
	require.NoError(f, err)
	extent, err := log.Append(written)
	require.NoError(f, errors.Join(err, log.Sync(), log.Close()))
	f.Add(slices.Concat(written.Head, written.Body))
	f.Add([]byte{})
	db := &database{log: log, damage: &damageReport{location: newLocation(f.TempDir(), ""), logger: zap.NewNop()}}

	f.Fuzz(func(t *testing.T, content []byte) {
		require.NoError(t, os.WriteFile(log.Path(extent.Segment), content, 0o600))
		defer log.Close()
		record, err := db.readRecord(&index.Row{Event: arrival.Event, Message: extent})
		require.NoError(t, err)
		if record.Damage == "" {
			require.Equal(t, &event.Record{Event: arrival.Event, Message: arrival.Message}, record)
		}
		if _, err := log.ReadRecord(segmentlog.Extent{Segment: extent.Segment, Length: int64(len(content))}); err != nil {
			require.ErrorIs(t, err, segmentlog.ErrDamaged)
		}
		// Bytes that pass the checksum by chance must not do worse than fail.
		if _, err := decodeMessage(content); err != nil {
			require.ErrorIs(t, err, segmentlog.ErrDamaged)
		}
	})
}
