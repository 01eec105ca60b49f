package migrate

import (
	"errors"
	"fmt"

	"github.com/dgraph-io/badger/v4"
	"github.com/fxamacker/cbor/v2"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
	legacy "github.com/caddy-postern/postern/internal/store/migrate"
)

// Format1Suffix marks the directory of a format 1 index until the index that replaces it is complete.
const Format1Suffix = ".format1"

// HasOnlyFormat1 reports whether a log has segments, and all are of format 1. Only their index says what is in those.
func HasOnlyFormat1(log *segmentlog.Log) bool {
	return log.LastUnmarked() > 0 && log.LastUnmarked() == log.End().Segment
}

// CopyFormat1 writes a format 1 index's rows and settings into the log, as format 2 has them. Bodies stay where they
// are. It changes nothing of format 1, so it can be interrupted and run again. checkSpace is called for each segment.
func CopyFormat1(from *index.Index, log *segmentlog.Log, checkSpace func() error) error {
	// The gap keeps these files clear of any that the first release makes if it is run in between.
	const segmentGap = 1_000_000
	log.SkipPast(log.LastUnmarked() + segmentGap)
	seal := func() error {
		if err := checkSpace(); err != nil {
			return err
		}
		return errors.Join(log.Sync(), log.Seal())
	}
	return from.ViewRaw(func(txn *badger.Txn) error {
		for item := range index.ScanPrefix(txn, []byte{'r'}) {
			var old struct {
				index.Row
				Event legacy.Event `cbor:"1,keyasint"`
			}
			if err := index.DecodeItem(txn, item, &old); err != nil {
				return fmt.Errorf("upgrading the store: %w", err)
			}
			old.Row.Event = old.Event.Upgrade()
			err := appendRecord(log, 'r', &old.Row)
			if err == nil && log.IsFull() {
				err = seal()
			}
			if err != nil {
				return err
			}
		}
		settings, err := readFormat1State(txn)
		if err != nil {
			return fmt.Errorf("upgrading the store: %w", err)
		}
		// The state comes last, and so shows that the rest is there.
		if err := appendRecord(log, StateRecord, settings); err != nil {
			return err
		}
		return seal()
	})
}

func readFormat1State(txn *badger.Txn) (*state, error) {
	result := &state{Settings: map[string]legacy.Settings{}}
	if _, err := index.GetDecoded(txn, []byte("!next"), &result.NextSeq); err != nil {
		return nil, err
	}
	for item := range index.ScanPrefix(txn, []byte{'e'}) {
		var old legacy.Settings
		if err := index.DecodeItem(txn, item, &old); err != nil {
			return nil, err
		}
		result.Settings[string(item.Key()[1:])] = legacy.Settings{Settings: old.Upgrade(event.Now())}
	}
	return result, nil
}

func appendRecord[T any](log *segmentlog.Log, kind byte, content *T) error {
	encoded, err := cbor.Marshal(content)
	if err == nil {
		_, err = log.AppendRecord(kind, encoded)
	}
	return err
}
