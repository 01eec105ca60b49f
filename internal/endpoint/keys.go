package endpoint

import (
	"slices"
	"time"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/verifier"
)

// maxSigningKeys is two because WooCommerce refuses a header with more signatures.
const maxSigningKeys = 2

// Refs returns what an event stores about the keys that verified it.
func Refs(keys []*verifier.Key) []dedupe.SecretRef {
	refs := make([]dedupe.SecretRef, len(keys))
	for i, key := range keys {
		refs[i] = dedupe.SecretRef{Fingerprint: key.Fingerprint, Label: key.Label}
	}
	return refs
}

// SigningKeys returns the keys that may sign an event: those that verified it,
// and then those that share a label with one that did. No other may, or a test
// event could leave under the live secret.
func SigningKeys(configured []*verifier.Key, verifiedBy []dedupe.SecretRef) []*verifier.Key {
	var keys []*verifier.Key
	var labels []string
	for _, ref := range verifiedBy {
		label := ref.Label
		i := slices.IndexFunc(configured, func(key *verifier.Key) bool { return key.Fingerprint == ref.Fingerprint })
		if i >= 0 {
			// The config's label is the truth: it may have been added or corrected since.
			label = configured[i].Label
			if !slices.Contains(keys, configured[i]) {
				keys = append(keys, configured[i])
			}
		}
		if label != "" {
			labels = append(labels, label)
		}
	}
	for _, key := range configured {
		if slices.Contains(labels, key.Label) && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys[:min(len(keys), maxSigningKeys)]
}

// Successor returns the key that takes over an event whose own have left the config, or nil.
// That is the endpoint's only key, if it has no label and came after those, which had none.
// It may be a live secret, so it gets a test-mode event only once it has verified one itself.
func (e *Endpoint) Successor(record *event.Record, settings *store.Settings) *verifier.Key {
	only := e.OnlyUnlabelledKey()
	if only == nil {
		return nil
	}
	added := settings.SecretsAdded[only.Fingerprint]
	if added <= 0 || slices.ContainsFunc(record.Event.Secrets, func(ref dedupe.SecretRef) bool {
		other := settings.SecretsAdded[ref.Fingerprint]
		return ref.Label != "" || max(other, -other) >= added
	}) {
		return nil
	}
	if e.Verifier.Provider().Fields.HasLive() && settings.TestSecret != only.Fingerprint {
		if stored, err := e.Reread(record); err != nil || IsTestMode(stored.Envelope) {
			return nil
		}
	}
	return only
}

// OnlyUnlabelledKey returns the endpoint's key if it has just one and that has no label. Otherwise it is nil.
func (e *Endpoint) OnlyUnlabelledKey() *verifier.Key {
	if keys := e.Verifier.Keys(); len(keys) == 1 && keys[0].Label == "" {
		return keys[0]
	}
	return nil
}

// IsTestMode reports whether the provider marked the event as not real.
func IsTestMode(envelope *verifier.Envelope) bool { return envelope.Live != nil && !*envelope.Live }

// Sign gives a stored request a fresh signature. Keys are those of the endpoint's that may sign its
// event. A target with secrets of its own uses those that have the same label, or no label.
func (t *Target) Sign(request *verifier.Request, variant string, keys []*verifier.Key) {
	if t.Signer == nil {
		t.Endpoint.Verifier.Sign(request, variant, keys, time.Now())
		return
	}
	own := slices.DeleteFunc(
		slices.Clone(t.Signer.Keys()),
		func(key *verifier.Key) bool { return key.Label != "" && key.Label != keys[0].Label },
	)
	removeCredentials(request.Header, t.Signer.Provider())
	t.Signer.Sign(request, variant, own[:min(len(own), maxSigningKeys)], time.Now())
}
