// Package migrate reads the frames of backups in formats 1 and 2.
package migrate

import (
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	legacy "github.com/caddy-postern/postern/internal/store/migrate"
)

// IsOlderVersion reports whether this package reads backups whose first line names version.
func IsOlderVersion(version string) bool { return version == "1" || version == "2" }

// DecodeSettings returns the settings in a header frame that was written at created.
func DecodeSettings(frame []byte, created event.Time) (map[string]store.Settings, error) {
	var header struct {
		Settings map[string]legacy.Settings `cbor:"3,keyasint"`
	}
	if err := event.Decoding.Unmarshal(frame, &header); err != nil {
		return nil, err
	}
	upgraded := map[string]store.Settings{}
	for endpoint, old := range header.Settings {
		settings := old.Upgrade(created)
		// Keys were scoped by the endpoint's name.
		settings.FormerKeyScopes = []string{endpoint}
		upgraded[endpoint] = settings
	}
	return upgraded, nil
}

// DecodeRecord returns the record in a frame.
func DecodeRecord(frame []byte) (*event.Record, error) {
	var old struct {
		event.Record
		Event legacy.Event `cbor:"1,keyasint"`
	}
	err := event.Decoding.Unmarshal(frame, &old)
	old.Record.Event = old.Event.Upgrade()
	return &old.Record, err
}
