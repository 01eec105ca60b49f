package dedupe

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// A copy is a duplicate only at the same destination. Most events have one, so the
// first destination takes the plain keys, and only a later one pays for keys of its own.

// A Destination is where a request was sent. Its port and scheme do not count.
type Destination struct {
	// Host is in lower case, and Path is the same for all of a path's spellings.
	Host, Path, Query string
	// OnePath is whether the endpoint guards a single path, and not a wildcard or a named matcher.
	OnePath bool
}

// SentTo returns the identity at a destination. OwnSecret is whether the provider gives each URL its own secret.
func (id Identity) SentTo(to Destination, signedID, ownSecret bool) Identity {
	id.Destination = hashFields(to.Host, to.Path, to.Query)
	switch {
	case signedID && (ownSecret || to.OnePath):
		id.Scope = hashFields()
	case signedID:
		id.Scope = hashFields(to.Path)
	}
	return id
}

// hashFields is never zero.
func hashFields(fields ...string) uint64 { return xxhash.Sum64(appendFields(nil, fields...)) | 1 }

// at returns the key that stands in for k at a later destination.
func (k Key) at(destination uint64) Key {
	binary.BigEndian.PutUint64(k[8:], binary.BigEndian.Uint64(k[8:])^destination)
	return k
}

func (id Identity) local(keys []Key) []Key {
	local := make([]Key, len(keys))
	for i, key := range keys {
		local[i] = key.at(id.Destination)
	}
	return local
}

// aliases returns a key for each secret that verified an event with a signed ID.
func (e *Entry) aliases() (keys []Key) {
	if e.Identity.Scope == 0 {
		return nil
	}
	ids := binary.BigEndian.AppendUint64(nil, e.Identity.Scope)
	for _, key := range e.Identity.IDs {
		ids = append(ids, key[:]...)
	}
	for _, secret := range e.Secrets {
		keys = append(keys, unscoped("alias", secret.Fingerprint, string(ids)))
	}
	return keys
}

func (e *Entry) sharesSecretWith(other *Entry) bool {
	return slices.ContainsFunc(e.Secrets, func(own SecretRef) bool {
		return slices.ContainsFunc(
			other.Secrets,
			func(ref SecretRef) bool { return own.Fingerprint == ref.Fingerprint },
		)
	})
}

// sameDestination reports whether two events with a key in common count as sent to the same destination.
func sameDestination(a, b *Entry) bool {
	x, y := &a.Identity, &b.Identity
	return x.Destination == y.Destination || x.Destination == 0 || y.Destination == 0 || x.Moved != y.Moved ||
		(x.Scope != 0 && x.Scope == y.Scope && a.sharesSecretWith(b))
}

// A lookup follows keys as they apply at one event's destination.
type lookup struct {
	entry  *Entry
	finder Finder
	// taken holds the keys that lead to an event at another destination.
	taken map[Key]bool
}

// find returns the event that key leads to at this destination, or nil.
func (l *lookup) find(key Key) (*Entry, error) {
	first, err := l.finder(key)
	if first == nil || first.Identity.Destination == l.entry.Identity.Destination {
		return first, err
	}
	later, err := l.finder(key.at(l.entry.Identity.Destination))
	if later == nil && err == nil && sameDestination(first, l.entry) {
		return first, nil
	}
	if l.taken == nil {
		l.taken = map[Key]bool{}
	}
	l.taken[key] = true
	return later, err
}

// findAll prepares for buildMapping where the events themselves do not matter.
func (l *lookup) findAll(keys []Key) error {
	for _, key := range keys {
		if _, err := l.find(key); err != nil {
			return err
		}
	}
	return nil
}

// findByAlias returns an event at another destination that has the same signed ID and secret, or nil.
func (l *lookup) findByAlias() (*Entry, error) {
	if l.taken == nil {
		return nil, nil
	}
	for _, key := range l.entry.aliases() {
		if found, err := l.finder(key); found != nil || err != nil {
			return found, err
		}
	}
	return nil, nil
}

// buildMapping maps identity's own keys and extraKeys to the event. Each of those must have been looked up.
func (l *lookup) buildMapping(identity Identity, extraKeys ...Key) Mapping {
	keys := withKeys(identity.IDs, extraKeys...)
	for i, key := range keys {
		if l.taken[key] {
			keys[i] = key.at(l.entry.Identity.Destination)
		}
	}
	if l.taken != nil {
		keys = append(keys, l.addAliases(&identity)...)
	}
	return Mapping{Identity: identity, Keys: withKeys(keys, identity.AnyVersion, identity.Token)}
}

// addAliases gives identity the aliases of the looked-up event that it lacks, and returns them.
func (l *lookup) addAliases(identity *Identity) []Key {
	// Each rotation adds one, so this is far more than a real event needs.
	const maxAliases = 16
	if len(identity.Aliases) >= maxAliases {
		return nil
	}
	added := slices.DeleteFunc(l.entry.aliases(), func(key Key) bool { return slices.Contains(identity.Aliases, key) })
	identity.Aliases = slices.Concat(identity.Aliases, added)
	return added
}
