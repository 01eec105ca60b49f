// Package migrate reads what the embedded store's formats 1 and 2 have and format 3 does not.
//
// Format 1 had events only in its index, and payloads in its segments. Format 2 has the same
// event records and index rows as format 3, but all settings in one record, and charts in files.
package migrate

import (
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
	legacy "github.com/caddy-postern/postern/internal/store/migrate"
)

// StateRecord is the kind of format 2's record of all settings. The last one in the log counts.
const StateRecord = 's'

// DoneKey is the key-value entry that is written last when a store is upgraded.
const DoneKey = "!upgraded"

type state struct {
	Settings map[string]legacy.Settings `cbor:"1,keyasint"`
	NextSeq  uint64                     `cbor:"2,keyasint"`
}

// FindStateRecord returns the extent of the last StateRecord before the index's checkpoint, or the zero extent.
func FindStateRecord(from *index.Index) (extent segmentlog.Extent, err error) {
	err = from.ViewRaw(func(txn *badger.Txn) error {
		_, err := index.GetDecoded(txn, []byte("!state"), &extent)
		return err
	})
	return extent, err
}

// ConvertState returns the key-value entries that replace a StateRecord and the chart files in storeDir.
func ConvertState(encoded []byte, storeDir string) (values map[string][]byte, nextSeq uint64, err error) {
	var old state
	if err := event.Decoding.Unmarshal(encoded, &old); err != nil {
		return nil, 0, fmt.Errorf("decoding the store's settings: %w", err)
	}
	values = map[string][]byte{}
	for endpoint, settings := range old.Settings {
		settings.AddValues(values, endpoint, event.Now())
	}
	files, _ := os.ReadDir(getChartDir(storeDir)) // there may be none
	for _, file := range files {
		name, err := hex.DecodeString(file.Name())
		if err != nil {
			continue // a crash has left it
		}
		values[store.ChartPrefix+string(name)], err = os.ReadFile(filepath.Join(getChartDir(storeDir), file.Name()))
		if err != nil {
			return nil, 0, err
		}
	}
	return values, old.NextSeq, nil
}

func getChartDir(storeDir string) string { return filepath.Join(storeDir, "traffic") }

func getMarkerPath(storeDir string) string { return filepath.Join(storeDir, "upgraded") }

// IsFinished reports whether Finish has run, so that no index of format 1 is in use. It needs no open index.
func IsFinished(storeDir string) bool {
	_, err := os.Stat(getMarkerPath(storeDir))
	return err == nil
}

// Finish records that the store has had a complete index in the present format, and deletes the files of older ones.
func Finish(storeDir, indexDir string) error {
	return errors.Join(
		os.WriteFile(getMarkerPath(storeDir), nil, 0o600),
		os.RemoveAll(getChartDir(storeDir)),
		os.RemoveAll(indexDir+Format1Suffix),
	)
}
