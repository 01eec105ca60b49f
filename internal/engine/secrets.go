package engine

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/catchup"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/verifier"
)

// settingsLifetime bounds how long another node's change to the settings goes unseen.
const settingsLifetime = time.Second

// A settingsCache spares the store a read for each event that needs a successor's key.
type settingsCache struct {
	store store.Store

	mu        sync.Mutex
	summaries store.Summaries
	read      time.Time

	// testSecrets holds, by endpoint, the fingerprint that the store is known to have as its TestSecret.
	testSecrets sync.Map
	noting      sync.Mutex
	// recordedScopes is the set of each secretScope that this process has written, or is writing, to SecretScopes.
	recordedScopes sync.Map
}

type secretScope struct {
	endpointName, fingerprint string
	scope                     store.EventScope
}

func (c *settingsCache) get(name string) (store.Settings, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) >= settingsLifetime {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		summaries, err := c.store.Summarize(ctx)
		if err != nil {
			return store.Settings{}, err
		}
		c.summaries, c.read = summaries, time.Now()
	}
	return c.summaries[name].Settings, nil
}

func (c *settingsCache) configure(ctx context.Context, name string, change func(*store.Settings)) error {
	defer c.invalidate()
	return c.store.Configure(ctx, name, change)
}

func (c *settingsCache) invalidate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.read = time.Time{}
}

// signingKeys returns the keys that may sign a stored event under an endpoint's config.
func (e *Engine) signingKeys(at *endpoint.Endpoint, record *event.Record) ([]*verifier.Key, error) {
	keys := endpoint.SigningKeys(at.Verifier.Keys(), record.Event.Secrets)
	if len(keys) > 0 || at.OnlyUnlabelledKey() == nil {
		return keys, nil
	}
	settings, err := e.settings.get(at.Name)
	if successor := at.Successor(record, &settings); successor != nil {
		return []*verifier.Key{successor}, nil
	}
	return nil, err
}

// noteSecrets records when each of an endpoint's secrets first appeared. One that has left the
// config is forgotten once all that are in it are newer, since no record then says the same.
func noteSecrets(settings *store.Settings, keys []*verifier.Key, now event.Time) {
	added, oldest := map[string]event.Time{}, event.Time(math.MaxInt64)
	for _, earlier := range settings.SecretsAdded {
		now = max(now, earlier+1, 1-earlier) // the clock may have been set back
	}
	for _, key := range keys {
		added[key.Fingerprint] = cmp.Or(max(settings.SecretsAdded[key.Fingerprint], 0), now)
		oldest = min(oldest, added[key.Fingerprint])
	}
	for fingerprint, at := range settings.SecretsAdded {
		if at = max(at, -at); at >= oldest && added[fingerprint] == 0 {
			added[fingerprint] = -at
		}
	}
	settings.SecretsAdded = added
	maps.DeleteFunc(settings.SecretScopes, func(fingerprint string, _ store.EventScope) bool {
		return added[fingerprint] == 0
	})
}

// RecordVerification implements intake.Queues. It writes only for a secret's first event of each scope or mode.
func (e *Engine) RecordVerification(
	ctx context.Context, at *endpoint.Endpoint, secrets []dedupe.SecretRef, envelope *verifier.Envelope,
) {
	if scope := catchup.ReadScope(at.Verifier.Provider(), envelope); scope != 0 {
		for _, secret := range secrets {
			e.settings.recordScope(ctx, secretScope{at.Name, secret.Fingerprint, scope})
		}
	}
	if endpoint.IsTestMode(envelope) && !catchup.IsSample(envelope) {
		e.recordTestSecret(ctx, at)
	}
}

// recordScope adds an entry to SecretScopes once. Concurrent requests do not wait for the write.
func (c *settingsCache) recordScope(ctx context.Context, entry secretScope) {
	if _, isRecorded := c.recordedScopes.LoadOrStore(entry, true); isRecorded {
		return
	}
	err := c.configure(ctx, entry.endpointName, func(settings *store.Settings) {
		settings.AddSecretScope(entry.fingerprint, entry.scope)
	})
	if err != nil {
		c.recordedScopes.Delete(entry) // the next event retries
	}
}

// recordTestSecret sets TestSecret if the endpoint has one unlabelled secret, and releases its held events.
func (e *Engine) recordTestSecret(ctx context.Context, at *endpoint.Endpoint) {
	key, cache := at.OnlyUnlabelledKey(), &e.settings
	isNoted := func() bool {
		noted, _ := cache.testSecrets.Load(at.Name)
		return noted == key.Fingerprint
	}
	if key == nil || isNoted() {
		return
	}
	cache.noting.Lock()
	defer cache.noting.Unlock()
	// After an error the next test-mode event tries again.
	if !isNoted() && cache.configure(ctx, at.Name, func(s *store.Settings) { s.TestSecret = key.Fingerprint }) == nil {
		cache.testSecrets.Store(at.Name, key.Fingerprint)
		_ = e.releaseHeld(ctx, at) // the upkeep does the rest
	}
}

// releaseHeld puts back in their queues an endpoint's held deliveries that can go out now.
func (e *Engine) releaseHeld(ctx context.Context, at *endpoint.Endpoint) error {
	var ready []uint64
	err := store.Each(ctx, e.Store, store.Filter{Endpoint: at.Name, State: event.Held}, func(evt *event.Event) error {
		signable := len(endpoint.SigningKeys(at.Verifier.Keys(), evt.Secrets)) > 0
		if !signable && at.OnlyUnlabelledKey() == nil {
			return nil
		}
		record, err := e.Store.Load(ctx, evt.Seq)
		if err != nil || record.Locked != "" {
			return err
		}
		if !signable && record.Message != nil {
			if keys, err := e.signingKeys(at, record); len(keys) == 0 {
				return err
			}
		}
		ready = append(ready, evt.Seq)
		return nil
	})
	slices.Reverse(ready)
	return cmp.Or(err, e.Store.Update(ctx, ready, func(evt *event.Event) (changed bool) {
		for i := range evt.Deliveries {
			if delivery := &evt.Deliveries[i]; delivery.Held {
				delivery.Unhold()
				changed = true
			}
		}
		return changed
	}))
}
