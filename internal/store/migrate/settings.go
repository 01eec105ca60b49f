// Package migrate reads the events and settings of formats 1 and 2, which both backends and
// the backups encoded alike. Only the migrate package beside each of those imports it.
package migrate

import (
	"encoding/json"

	"github.com/fxamacker/cbor/v2"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// sharedOwner is the pseudo-endpoint whose settings held the alert state in format 2.
const sharedOwner = ":problems"

// Settings are an endpoint's settings in format 1 or 2.
type Settings struct {
	store.Settings
	// Message was a whole request, less its body, in format 1.
	Message cbor.ByteString `cbor:"5,keyasint,omitempty"`

	// Only sharedOwner had these. Problems is a JSON object with a member for each problem.
	Problems  []byte                  `cbor:"12,keyasint,omitempty"`
	APIWrites map[string][]event.Time `cbor:"13,keyasint,omitempty"`
	StoreID   string                  `cbor:"20,keyasint,omitempty"`
}

// Upgrade returns the settings in the present format, as of now.
func (old *Settings) Upgrade(now event.Time) store.Settings {
	settings := old.Settings
	if message := new(event.Message); event.Decoding.Unmarshal([]byte(old.Message), message) == nil {
		settings.Address = message.Address()
	}
	// Format 1 had no provider, and did not note what it forgot.
	limit := now.Add(-settings.Retention.WithDefaults().Remember)
	if settings.Provider == "" && settings.FirstServed != 0 && settings.FirstServed < limit {
		settings.ForgottenUntil = max(settings.ForgottenUntil, limit)
	}
	return settings
}

// AddValues adds to values the key-value entries that replace the settings of one endpoint. Its name becomes its ID.
func (old *Settings) AddValues(values map[string][]byte, endpoint string, now event.Time) {
	if endpoint == sharedOwner {
		old.addSharedValues(values)
		return
	}
	settings := old.Upgrade(now)
	values[store.SettingsPrefix+endpoint] = settings.Encode()
	if settings.Paused {
		values[store.PauseKey(event.QueueID{Endpoint: endpoint})] = store.PausedValue
	}
	for _, target := range settings.PausedTargets {
		values[store.PauseKey(event.QueueID{Endpoint: endpoint, Target: target})] = store.PausedValue
	}
}

func (old *Settings) addSharedValues(values map[string][]byte) {
	var problems map[string]json.RawMessage
	_ = json.Unmarshal(old.Problems, &problems) // format 2 ignored unreadable alert state too
	for key, state := range problems {
		values[store.AlertPrefix+key] = state
	}
	for fingerprint, times := range old.APIWrites {
		values[store.APIWritesPrefix+fingerprint], _ = cbor.Marshal(times) // its type cannot fail
	}
	if old.StoreID != "" {
		values[store.IDKey] = []byte(old.StoreID)
	}
}
