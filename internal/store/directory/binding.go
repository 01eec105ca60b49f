package directory

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/caddy-postern/postern/internal/store"
)

// Declarations has the name of each endpoint in a config, with its renamed_from or "".
type Declarations map[string]string

// A binding maps between names and IDs for one config. It is immutable, and computing one writes
// nothing. Nodes with the same config compute the same one, so they need not agree on it first.
type binding struct {
	idByName map[string]string
	nameByID map[string]string
	// keyScopes has each ID's, beginning with the one for new events.
	keyScopes map[string][]string
	// mergeSources has, for a declared name, the IDs of other endpoints whose events it takes over.
	mergeSources map[string][]string
}

func getName(id string, settings *store.Settings) string { return cmp.Or(settings.Name, id) }

// newBinding takes the stored settings by ID.
func newBinding(declared Declarations, stored map[string]store.Settings) *binding {
	b := &binding{map[string]string{}, map[string]string{}, map[string][]string{}, map[string][]string{}}
	ids := slices.Sorted(maps.Keys(stored))
	idByCurrentName, idByFormerName := map[string]string{}, map[string]string{}
	inheritedScopes := map[string]bool{}
	for _, settings := range stored {
		for _, scope := range settings.FormerKeyScopes {
			inheritedScopes[scope] = true
		}
	}
	isUnused := func(id string) bool {
		_, isStored := stored[id]
		return !isStored && !inheritedScopes[id]
	}
	for _, id := range ids {
		settings := stored[id]
		b.keyScopes[id] = listKeyScopes(id, &settings, inheritedScopes[id])
		if settings.MergedInto != "" {
			continue
		}
		idByCurrentName[getName(id, &settings)] = id
		for _, name := range settings.FormerNames {
			idByFormerName[name] = id
		}
	}

	// Each rule is applied to every name before the next, since an ID can have only one of them.
	names := slices.Sorted(maps.Keys(declared))
	for _, findID := range []func(name string) string{
		func(name string) string { return idByCurrentName[name] },
		func(name string) string { return idByCurrentName[declared[name]] },
		// The config is from before a rename, or a rename is being undone.
		func(name string) string { return idByFormerName[name] },
		func(name string) string { return idByFormerName[declared[name]] },
		// The former name may have events although it was never registered.
		func(name string) string {
			if !isUnused(declared[name]) {
				return ""
			}
			return declared[name]
		},
		func(name string) string { return findUnusedID(name, isUnused) },
	} {
		for _, name := range names {
			if b.idByName[name] == "" {
				b.bind(name, findID(name))
			}
		}
	}
	ownerByID := maps.Clone(b.nameByID)
	for _, name := range names {
		if former := idByCurrentName[declared[name]]; former != "" && ownerByID[former] == "" {
			ownerByID[former] = name
			b.addMergeSource(name, former)
		}
	}

	for _, id := range ids {
		settings := stored[id]
		if owner := ownerByID[followMerges(id, stored)]; owner != "" && settings.MergedInto != "" {
			b.addMergeSource(owner, id)
		}
		name := getName(id, &settings)
		if b.idByName[name] != "" || (settings.MergedInto != "" && idByCurrentName[name] != "") {
			name = id + "~former"
		}
		b.bind(name, id)
	}
	for name, id := range idByFormerName {
		b.idByName[name] = cmp.Or(b.idByName[name], id)
	}
	return b
}

// bind does nothing if id is empty or has a name already.
func (b *binding) bind(name, id string) {
	if id != "" && b.nameByID[id] == "" {
		b.idByName[name], b.nameByID[id] = id, name
	}
}

func (b *binding) addMergeSource(name, sourceID string) {
	b.mergeSources[name] = append(b.mergeSources[name], sourceID)
	scopes := b.getKeyScopes(name)
	for _, scope := range b.keyScopes[sourceID] {
		if !slices.Contains(scopes, scope) {
			scopes = append(scopes, scope)
		}
	}
	b.keyScopes[b.idByName[name]] = scopes
}

// listKeyScopes leaves out the ID if a restored endpoint has that as a former
// scope, since the two endpoints would drop each other's events as duplicates.
func listKeyScopes(id string, settings *store.Settings, isInherited bool) []string {
	switch {
	case !isInherited || settings.MergedInto != "":
		return append([]string{id}, settings.FormerKeyScopes...)
	case len(settings.FormerKeyScopes) > 0:
		return settings.FormerKeyScopes
	default:
		return []string{id + "~own"}
	}
}

// followMerges returns the ID of the endpoint that has taken over the events of id in the end.
func followMerges(id string, stored map[string]store.Settings) string {
	for range len(stored) {
		if stored[id].MergedInto == "" {
			break
		}
		id = stored[id].MergedInto
	}
	return id
}

// findUnusedID returns name, unless another endpoint has that as its ID or key scope. No name has a tilde.
func findUnusedID(name string, isUnused func(id string) bool) string {
	id := name
	for number := 2; !isUnused(id); number++ {
		id = name + "~" + strconv.Itoa(number)
	}
	return id
}

// An endpoint that is neither declared nor stored has its name as its ID.
func (b *binding) getID(name string) string { return cmp.Or(b.idByName[name], name) }
func (b *binding) getName(id string) string { return cmp.Or(b.nameByID[id], id) }

func (b *binding) getKeyScopes(name string) []string {
	if scopes := b.keyScopes[b.getID(name)]; scopes != nil {
		return scopes
	}
	return []string{b.getID(name)}
}
