package catchup

import (
	"context"
	"errors"
	"fmt"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/verifier"
)

// Fetched events are unsigned, and Postern signs them with the endpoint's secret. Stripe's API does not say which
// events that secret is for, so the scope is inferred from the webhooks that the secret has verified.

// maxScannedWebhooks is how many of a secret's latest stored webhooks one backfill reads for their scope.
const maxScannedWebhooks = 100

// ErrScope means that the API key's events are not known to be those that the endpoint's secret is for.
var ErrScope = errors.New("backfill refused")

var errScanComplete = errors.New("maxScannedWebhooks reached")

// DeclarableScopes maps the values of the option backfill_scope to their scopes.
var DeclarableScopes = map[string]store.EventScope{
	"live_account": store.LiveAccount,
	"test_account": store.TestAccount,
}

// IsSample reports whether an event was made by `caddy postern send` or `check`. Those
// sign a test-mode event with any secret, so a sample is no evidence of a secret's mode.
func IsSample(envelope *verifier.Envelope) bool { return envelope.ObjectID == "obj_"+envelope.ID }

// ReadScope returns the scope of one of a provider's events, or zero if the event is no evidence of one.
func ReadScope(provider *verifier.Provider, envelope *verifier.Envelope) store.EventScope {
	api := APIs[provider.Name]
	if api == nil || api.ReadScope == nil || IsSample(envelope) {
		return 0
	}
	return api.ReadScope(envelope)
}

// resolveScope sets j.scope, for a ScopedSource. It returns ErrScope unless the API key lists the secret's events.
func (j *job) resolveScope(ctx context.Context) error {
	source, isScoped := j.Source.(ScopedSource)
	if !isScoped {
		return nil
	}
	verified, err := j.loadVerifiedScopes(ctx)
	if err != nil {
		return err
	}
	j.scope, err = selectScope(verified, j.DeclaredScope)
	if err != nil {
		return err
	}
	if verified.Has(store.LiveConnect | store.TestConnect) {
		j.outcome.Warnings = append(j.outcome.Warnings, "the events of connected accounts are not recovered")
	}
	return j.checkKeyMode(source.KeyScope())
}

// selectScope returns LiveAccount or TestAccount. declared is backfill_scope, which cannot contradict verified.
func selectScope(verified, declared store.EventScope) (store.EventScope, error) {
	switch {
	case verified == 0 && declared == 0:
		return 0, fmt.Errorf("%w: the endpoint's secret has verified no webhook that shows its mode and account kind; "+
			"wait for one, or, if it is not a Connect secret, "+
			"set `backfill_scope live_account` or `backfill_scope test_account`", ErrScope)
	case verified == 0 || verified.Has(declared):
		return declared, nil
	case !verified.Has(store.LiveAccount | store.TestAccount):
		return 0, fmt.Errorf("%w: the endpoint's secret has verified only connected accounts' events, and api_key "+
			"lists only the platform's own; a Connect endpoint cannot be backfilled, so remove backfill_every", ErrScope)
	}
	// Anyone with the secret can sign a test event with `send --file`, so a live event takes precedence.
	inferred := store.TestAccount
	if verified.Has(store.LiveAccount | store.LiveConnect) {
		inferred = store.LiveAccount
	}
	switch {
	case !verified.Has(inferred):
		return 0, fmt.Errorf("%w: the endpoint's secret has verified live events only from connected accounts, and "+
			"api_key lists only the platform's own; a Connect endpoint cannot be backfilled", ErrScope)
	case declared != 0:
		return 0, fmt.Errorf("%w: backfill_scope is %s_account, but the endpoint's secret has verified %s events; "+
			"correct the secret or backfill_scope", ErrScope, formatMode(declared), formatMode(inferred))
	}
	return inferred, nil
}

// checkKeyMode returns ErrScope if listed, the scope of the API key or of one of its events, is not j.scope.
func (j *job) checkKeyMode(listed store.EventScope) error {
	if listed == 0 || listed == j.scope {
		return nil
	}
	return fmt.Errorf("%w: api_key lists %s events, but the endpoint's secret is for %s events; "+
		"use an api_key of the secret's mode", ErrScope, formatMode(listed), formatMode(j.scope))
}

func formatMode(scope store.EventScope) string {
	if scope.Has(store.LiveAccount | store.LiveConnect) {
		return "live"
	}
	return "test"
}

// loadVerifiedScopes returns the union of the scopes that the API key's secrets have verified. It also reads
// stored webhooks, because the settings of a restored store, or of an earlier release, have no SecretScopes.
func (j *job) loadVerifiedScopes(ctx context.Context) (verified store.EventScope, err error) {
	unrecorded := map[string]store.EventScope{}
	for _, key := range j.Keys() {
		recorded := j.settings.SecretScopes[key.Fingerprint]
		scanned, err := j.scanWebhookScopes(ctx, key)
		if err != nil {
			return 0, err
		}
		if scanned&^recorded != 0 {
			unrecorded[key.Fingerprint] = scanned
		}
		verified |= recorded | scanned
	}
	if len(unrecorded) == 0 {
		return verified, nil
	}
	// The result must outlast the bodies that it was read from.
	return verified, j.Store.Configure(ctx, j.Endpoint.Name, func(settings *store.Settings) {
		for fingerprint, scope := range unrecorded {
			settings.AddSecretScope(fingerprint, scope)
		}
	})
}

// scanWebhookScopes returns the union of the scopes of the latest stored webhooks that key verified.
func (j *job) scanWebhookScopes(ctx context.Context, key *verifier.Key) (scopes store.EventScope, err error) {
	scannedCount := 0
	filter := store.Filter{Endpoint: j.Endpoint.Name, Secret: key.Fingerprint}
	err = store.Each(ctx, j.Store, filter, func(evt *event.Event) error {
		// These name the secret although it never verified them.
		if evt.Backfilled || evt.Identity.Moved {
			return nil
		}
		scannedCount++
		if scannedCount > maxScannedWebhooks {
			return errScanComplete
		}
		scope, err := j.loadWebhookScope(ctx, evt)
		scopes |= scope
		return err
	})
	if errors.Is(err, errScanComplete) {
		return scopes, nil
	}
	return scopes, err
}

// loadWebhookScope returns zero if the event's body has expired or cannot be read.
func (j *job) loadWebhookScope(ctx context.Context, evt *event.Event) (store.EventScope, error) {
	if !evt.HasBody {
		return 0, nil
	}
	record, err := j.Store.Load(ctx, evt.Seq)
	if errors.Is(err, store.ErrNotFound) {
		return 0, nil
	}
	if err != nil || record.Message == nil {
		return 0, err
	}
	stored, err := j.Endpoint.Reread(record)
	if err != nil {
		return 0, nil //nolint:nilerr // an unreadable body is no evidence
	}
	return ReadScope(j.Endpoint.Verifier.Provider(), stored.Envelope), nil
}
