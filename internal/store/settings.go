package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/caddy-postern/postern/internal/event"
)

// Settings are what a store keeps about an endpoint. They stay when the endpoint leaves the config.
type Settings struct {
	// Paused stops every target, and PausedTargets those that it names. A backend has them under PauseKey.
	Paused        bool            `cbor:"1,keyasint,omitempty"`
	PausedTargets []string        `cbor:"9,keyasint,omitempty"`
	Retention     event.Retention `cbor:"2,keyasint"`
	// FirstServed is when a config first had the endpoint.
	FirstServed event.Time `cbor:"3,keyasint,omitempty"`
	// Provider is the endpoint's, as a config last had it.
	Provider string `cbor:"8,keyasint,omitempty"`
	// ForgottenUntil is when the newest of the forgotten events was created. The
	// store cannot tell whether it has seen an event that is no newer.
	ForgottenUntil event.Time `cbor:"7,keyasint,omitempty"`

	// SecretsAdded says when a config first had each of the latest secrets, by fingerprint.
	// The time is negated for one that has since left the config.
	SecretsAdded map[string]event.Time `cbor:"10,keyasint,omitempty"`
	// TestSecret is the fingerprint of the latest secret to verify a test-mode event while it was the only one.
	TestSecret string `cbor:"11,keyasint,omitempty"`
	// SecretScopes holds the scopes of the webhooks that each secret has verified, by fingerprint.
	SecretScopes map[string]EventScope `cbor:"14,keyasint,omitempty"`

	// BackfilledUntil is where the periodic backfill has got to.
	BackfilledUntil event.Time `cbor:"4,keyasint,omitempty"`
	// Address is where backfilled events go once no stored request can say.
	Address event.Address `cbor:"6,keyasint,omitzero"`

	// Name is the endpoint's present name. It is empty while that is the same as its ID.
	Name string `cbor:"15,keyasint,omitempty"`
	// FormerNames are those that it had before.
	FormerNames []string `cbor:"16,keyasint,omitempty"`
	// FormerKeyScopes are those, beside its ID, under which duplicate keys of its events were made.
	FormerKeyScopes []string `cbor:"17,keyasint,omitempty"`
	// MergedInto is the ID of the endpoint that has taken over this one's events.
	MergedInto string `cbor:"18,keyasint,omitempty"`
}

// An EventScope is a bit set. Each bit is a mode (live or test) together with
// an account kind (the account's own events, or those of its connected accounts).
type EventScope uint8

// The bits of an EventScope.
const (
	LiveAccount EventScope = 1 << iota
	TestAccount
	LiveConnect
	TestConnect
)

// Has reports whether s has any of the bits in other.
func (s EventScope) Has(other EventScope) bool { return s&other != 0 }

// AddSecretScope records that the secret with this fingerprint has verified a webhook of scope.
func (s *Settings) AddSecretScope(fingerprint string, scope EventScope) {
	if s.SecretScopes == nil {
		s.SecretScopes = map[string]EventScope{}
	}
	s.SecretScopes[fingerprint] |= scope
}

// IsPaused reports whether a target's deliveries are.
func (s *Settings) IsPaused(target string) bool {
	return s.Paused || slices.Contains(s.PausedTargets, target)
}

// Clone returns a copy that can be changed without changing s.
func (s Settings) Clone() Settings {
	s.PausedTargets = slices.Clone(s.PausedTargets)
	s.SecretsAdded, s.SecretScopes = maps.Clone(s.SecretsAdded), maps.Clone(s.SecretScopes)
	s.FormerNames, s.FormerKeyScopes = slices.Clone(s.FormerNames), slices.Clone(s.FormerKeyScopes)
	return s
}

// Merge adds what other knows about the same endpoint, as from a backup or a former name. No pause is lifted.
func (s *Settings) Merge(other *Settings) {
	s.Paused = s.Paused || other.Paused
	for _, target := range other.PausedTargets {
		if !s.IsPaused(target) {
			s.PausedTargets = append(s.PausedTargets, target)
		}
	}
	if other.FirstServed != 0 {
		s.FirstServed = min(cmp.Or(s.FirstServed, other.FirstServed), other.FirstServed)
	}
	s.Retention = cmp.Or(s.Retention, other.Retention)
	s.Address = cmp.Or(s.Address, other.Address)
	s.Provider = cmp.Or(s.Provider, other.Provider)
	s.ForgottenUntil = max(s.ForgottenUntil, other.ForgottenUntil)
	for fingerprint, scope := range other.SecretScopes {
		s.AddSecretScope(fingerprint, scope)
	}
	for _, scope := range other.FormerKeyScopes {
		if !slices.Contains(s.FormerKeyScopes, scope) {
			s.FormerKeyScopes = append(s.FormerKeyScopes, scope)
		}
	}
}

// settingsEncoding sorts map keys, so that equal settings have equal bytes.
var settingsEncoding, _ = cbor.CoreDetEncOptions().EncMode() // the options are fixed and valid

// Encode returns the value for a key under SettingsPrefix, which leaves the pauses out.
func (s Settings) Encode() []byte {
	s.Paused, s.PausedTargets = false, nil
	encoded, _ := settingsEncoding.Marshal(&s) // its types cannot fail
	return encoded
}

// DecodeSettings is the inverse of Encode. No value gives the zero Settings.
func DecodeSettings(encoded []byte) (settings Settings, err error) {
	if len(encoded) > 0 {
		err = event.Decoding.Unmarshal(encoded, &settings)
	}
	return settings, err
}

// ListSettings returns every endpoint's settings by ID, without the pauses.
func ListSettings(ctx context.Context, values KeyValue) (map[string]Settings, error) {
	entries, err := values.ListValues(ctx, SettingsPrefix)
	if err != nil {
		return nil, err
	}
	all := make(map[string]Settings, len(entries))
	for key, encoded := range entries {
		id := strings.TrimPrefix(key, SettingsPrefix)
		all[id], err = DecodeSettings(encoded)
		if err != nil {
			return nil, fmt.Errorf("decoding the settings of endpoint %q: %w", id, err)
		}
	}
	return all, nil
}

// UpdateSettings changes the settings of the endpoint with this ID, apart from its pauses.
func UpdateSettings(ctx context.Context, values KeyValue, id string, change func(*Settings)) error {
	return values.UpdateValue(ctx, SettingsPrefix+id, func(encoded []byte) []byte {
		settings, err := DecodeSettings(encoded)
		if err != nil {
			return encoded // ListSettings reports it
		}
		change(&settings)
		return settings.Encode()
	})
}

// RecordForgotten raises an endpoint's ForgottenUntil to origin. A backend calls it before it forgets such an event.
func RecordForgotten(ctx context.Context, values KeyValue, id string, origin event.Time) error {
	return UpdateSettings(ctx, values, id, func(s *Settings) { s.ForgottenUntil = max(s.ForgottenUntil, origin) })
}
