package operate

import (
	"context"
	"time"

	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

type secretUse struct{ endpoint, fingerprint string }

type storedUse struct{ used, asked time.Time }

// storedUseLifetime is how long the store's answer is trusted. It changes
// behind this process's back only when another shares the store.
const storedUseLifetime = 30 * time.Second

func (o *Operator) secretStatus(ctx context.Context, at *endpoint.Endpoint, hasEvents bool) []SecretStatus {
	secrets, recent := []SecretStatus{}, o.Monitor.Endpoint(at.Name).Recent()
	for _, key := range at.Verifier.Keys() {
		used := recent.SecretUse[key.Fingerprint]
		if hasEvents && time.Since(used) > storedUseLifetime {
			used = later(used, o.lastStoredUse(ctx, secretUse{at.Name, key.Fingerprint}))
		}
		secrets = append(secrets, SecretStatus{Name: key.Name, LastUsed: optionalTime(used)})
	}
	return secrets
}

// lastStoredUse finds the newest event that a secret verified, which carries the
// figure across a restart at no cost to intake.
func (o *Operator) lastStoredUse(ctx context.Context, secret secretUse) time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	known := o.storedUse[secret]
	if time.Since(known.asked) < storedUseLifetime {
		return known.used
	}
	filter := store.Filter{Endpoint: secret.endpoint, Secret: secret.fingerprint, Since: event.At(known.used)}
	newest, err := o.Store.List(ctx, filter, 1)
	if err != nil {
		return known.used
	}
	known.asked = time.Now()
	if len(newest) > 0 {
		known.used = newest[0].Received.Std()
	}
	if o.storedUse == nil {
		o.storedUse = map[secretUse]storedUse{}
	}
	o.storedUse[secret] = known
	return known.used
}
