package dedupe

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/caddy-postern/postern/verifier"
)

// A Key is a hash under which a store remembers an event. Its first 16 bytes
// say what it is about; the last 8 stand for the provider's API version, so
// that the versions of one event sort together.
type Key [24]byte

// An Identity holds the keys by which an event is recognised.
type Identity struct {
	// IDs has a key for each event in the request. With none, the request is never a duplicate.
	IDs []Key `cbor:"1,keyasint,omitempty"`
	// Object leads to the previous event about the same object, and Change is
	// equal in two events that report the same change to it.
	Object Key `cbor:"2,keyasint,omitzero"`
	Change Key `cbor:"3,keyasint,omitzero"`
	// Once is shared by events of which only the first may be delivered.
	Once Key `cbor:"4,keyasint,omitzero"`
	// Body is the one body that Token may come with.
	Body Key `cbor:"5,keyasint,omitzero"`
	// AnyVersion is set on an endpoint that can backfill. It is the ID whatever the
	// API version, and decides only where one of the two events was backfilled.
	AnyVersion Key `cbor:"6,keyasint,omitzero"`
	// Token is the same at every endpoint, since they may share a secret.
	Token Key `cbor:"7,keyasint,omitzero"`

	// Destination is a hash of the host, path and query that the event came to. It
	// is zero in events from before destinations counted, which match every one.
	Destination uint64 `cbor:"8,keyasint,omitempty"`
	// Scope is set if the ID is signed. A copy with the same scope, under the same
	// secret, is then a duplicate at any destination.
	Scope uint64 `cbor:"9,keyasint,omitempty"`
	// Moved marks an event that an operator brought from another endpoint, along with its Destination there.
	Moved bool `cbor:"10,keyasint,omitempty"`
	// Aliases lead to the event by its ID and one of the secrets that it came under.
	Aliases []Key `cbor:"11,keyasint,omitempty"`
	// Former is set on an arrival at an endpoint that has taken over other key scopes. It is not stored.
	Former FormerKeys `cbor:"-"`
}

// Identify returns the identity of an event within a key scope, which stands for its
// endpoint. With oncePerObject, a later event of its type about its object is a duplicate.
func Identify(keyScope string, envelope *verifier.Envelope, oncePerObject bool) Identity {
	scope := appendFields(appendFields(nil, keyScope), envelope.Account...)
	version := sha256.Sum256(appendFields(nil, envelope.Version...))
	key := func(fields ...string) (key Key) {
		subject := sha256.Sum256(appendFields(scope, fields...))
		copy(key[:16], subject[:])
		copy(key[16:], version[:])
		return key
	}

	var identity Identity
	for _, text := range envelope.Keys {
		identity.IDs = append(identity.IDs, key("id", text))
	}
	if envelope.Token != "" {
		// Each token must be remembered, so a copy under a new one gets a row of its own.
		if len(identity.IDs) == 1 {
			identity.Once = identity.IDs[0]
		}
		identity.IDs = []Key{key("token", envelope.Token)}
		identity.Token, identity.Body = unscoped("token", envelope.Token), unscoped("body", envelope.BodyHash)
		return identity
	}
	if identity.IDs == nil {
		return Unique()
	}
	if envelope.ObjectID == "" {
		return identity
	}
	if envelope.Snapshot != nil {
		snapshot := sha256.Sum256(envelope.Snapshot)
		identity.Object = key("object", envelope.ObjectID)
		identity.Change = key("change", envelope.Type, envelope.Cause, string(snapshot[:]))
	}
	if oncePerObject {
		identity.Once = key("once", envelope.ObjectID, envelope.Type)
	}
	return identity
}

// unscoped returns a key that is the same at every endpoint.
func unscoped(fields ...string) Key {
	sum := sha256.Sum256(appendFields([]byte{0}, fields...))
	return Key(sum[:])
}

// AcrossVersions returns the identity with AnyVersion set.
func (id Identity) AcrossVersions() Identity {
	copy(id.AnyVersion[:16], id.IDs[0][:])
	return id
}

// Unique returns the identity of an event that is never a duplicate. Its key
// only lets a restore recognise it.
func Unique() Identity {
	var key Key
	_, _ = rand.Read(key[:]) // never fails
	return Identity{IDs: []Key{key}}
}

// appendFields puts each length first, so that different fields never give the same bytes.
func appendFields(to []byte, fields ...string) []byte {
	to = slices.Grow(to, 192)
	for _, field := range fields {
		to = append(binary.AppendUvarint(to, uint64(len(field))), field...)
	}
	return to
}

// SharedKeys returns the keys that the event has in common with its copies at every
// destination. A store that locks keys needs no lock on any other.
func (id Identity) SharedKeys() []Key {
	return withKeys(id.IDs, id.Object, id.AnyVersion, id.Token, id.Once)
}

// Keys returns every key that may lead to the event, or to an event that it repeats.
func (e *Entry) Keys() []Key {
	id := e.Identity
	return slices.Concat(id.SharedKeys(), id.local(withKeys(id.IDs, id.Object, id.Once)), id.Aliases, e.aliases())
}

// CopyKeys returns the keys that the event shares with a copy that would be its duplicate.
func (e *Entry) CopyKeys() []Key { return slices.Concat(e.Identity.local(e.Identity.IDs), e.aliases()) }

// ExclusiveKeys is like CopyKeys for any duplicate, including one under another ID.
func (e *Entry) ExclusiveKeys() []Key {
	id := e.Identity
	return withKeys(slices.Concat(e.CopyKeys(), id.local(withKeys(nil, id.Change, id.Once))), id.Token)
}

func withKeys(keys []Key, more ...Key) []Key {
	return slices.DeleteFunc(slices.Concat(keys, more), func(key Key) bool { return key == Key{} })
}

// LockKey returns a key for a lock's name, which no event has.
func LockKey(name string) Key { return unscoped("job", name) }
