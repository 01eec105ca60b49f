package dedupe

import "encoding/binary"

// FormerKeys pairs each of an event's keys with those that it would have had in its endpoint's other key scopes.
type FormerKeys [][2]Key

// WithFormer returns the identity with the keys of former, which is the same event's in another key scope.
func (id Identity) WithFormer(former Identity) Identity {
	for i, key := range id.IDs {
		id.Former = append(id.Former, [2]Key{key, former.IDs[i]})
	}
	for _, pair := range [][2]Key{{id.Once, former.Once}, {id.AnyVersion, former.AnyVersion}} {
		if pair[0] != (Key{}) {
			id.Former = append(id.Former, pair)
		}
	}
	return id
}

// translate returns the former forms of a key, which may be the one for a later destination.
func (f FormerKeys) translate(key Key) (formerKeys []Key) {
	for _, pair := range f {
		if [8]byte(pair[0][:]) == [8]byte(key[:]) && [8]byte(pair[0][16:]) == [8]byte(key[16:]) {
			destination := binary.BigEndian.Uint64(key[8:]) ^ binary.BigEndian.Uint64(pair[0][8:])
			formerKeys = append(formerKeys, pair[1].at(destination))
		}
	}
	return formerKeys
}

// With returns the keys and their former forms.
func (f FormerKeys) With(keys []Key) []Key {
	for _, key := range keys {
		keys = append(keys, f.translate(key)...)
	}
	return keys
}

// extendFinder returns a Finder that tries a key's former forms if the key leads nowhere.
func (f FormerKeys) extendFinder(find Finder) Finder {
	if f == nil {
		return find
	}
	return func(key Key) (*Entry, error) {
		for _, candidate := range f.With([]Key{key}) {
			if entry, err := find(candidate); entry != nil || err != nil {
				return entry, err
			}
		}
		return nil, nil
	}
}
