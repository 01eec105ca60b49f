package verifier

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/caddy-postern/postern/internal/suggest"
)

// registry holds the providers by name. The built-in ones register themselves in provider_<name>.go.
//
// A built-in provider that does not promise to sign its retries again has no Window. If it does not
// promise that an ID is unique to one event, the ID counts only together with the content, or not at
// all. A duplicate may then be delivered, but no real event is refused or dropped.
var registry = struct {
	sync.RWMutex
	providers map[string]*Provider
}{providers: map[string]*Provider{}}

// Register adds a provider. Call it from an init function. It panics if the name
// is taken or the declaration is incomplete.
func Register(provider *Provider) {
	registry.Lock()
	defer registry.Unlock()
	name := provider.Name
	if name == "" || name != strings.ToLower(name) || name == CustomName || registry.providers[name] != nil {
		panic(fmt.Sprintf("the provider name %q is taken, empty or not in lower case", name))
	}
	if !areSchemesComplete(provider.Schemes) {
		panic(
			"provider " + name + " needs a scheme with a place for the signature, an encoding, an " +
				"algorithm and a message",
		)
	}
	registry.providers[name] = provider
}

// Providers returns them all, by name.
func Providers() []*Provider {
	registry.RLock()
	defer registry.RUnlock()
	return slices.SortedFunc(
		maps.Values(registry.providers),
		func(a, b *Provider) int { return strings.Compare(a.Name, b.Name) },
	)
}

// Lookup returns the provider with the given name, in any letter case.
func Lookup(name string) (*Provider, error) {
	registry.RLock()
	defer registry.RUnlock()
	if provider, ok := registry.providers[strings.ToLower(name)]; ok {
		return provider, nil
	}
	names := append(slices.Sorted(maps.Keys(registry.providers)), CustomName)
	return nil, fmt.Errorf("unknown provider %q; %s", name, suggest.Among(name, names))
}
