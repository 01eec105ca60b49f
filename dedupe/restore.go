package dedupe

import "slices"

// IsStored reports whether find leads to the very event that entry describes, as when a backup is restored twice.
func IsStored(entry *Entry, find Finder) (bool, error) {
	keys := &lookup{entry: entry, finder: find}
	for _, key := range entry.Identity.IDs {
		known, err := keys.find(key)
		if err != nil {
			return false, err
		}
		if known != nil && slices.Equal(known.Identity.IDs, entry.Identity.IDs) {
			return true, nil
		}
	}
	return false, nil
}

// RestoreMapping returns the mapping of an event that was decided on earlier,
// as when a backup is restored or an index is rebuilt.
func RestoreMapping(entry *Entry, find Finder) (Mapping, error) {
	identity := entry.Identity
	keys := &lookup{entry: entry, finder: find}
	var extraKeys []Key
	if !entry.Skipped {
		extraKeys = withKeys(nil, identity.Once)
	}
	if err := keys.findAll(withKeys(identity.IDs, extraKeys...)); err != nil {
		return Mapping{}, err
	}
	if identity.Object != (Key{}) {
		latest, err := keys.find(identity.Object)
		if err != nil {
			return Mapping{}, err
		}
		if latest == nil || !latest.Received.After(entry.Received) {
			extraKeys = append(extraKeys, identity.Object)
		}
	}
	mapping := keys.buildMapping(identity, extraKeys...)
	mapping.Keys = append(mapping.Keys, identity.Aliases...)
	return mapping, nil
}
