package posterncaddy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/catchup"
)

// register adds a provisioned handler.
func (a *App) register(h *Handler, backfiller *catchup.Backfiller) error {
	if err := cmp.Or(a.reserveNames(h), a.reservePath(h)); err != nil {
		return err
	}
	name := h.name()
	same := a.handlers[name]
	if len(same) > 0 && same[0].identity != h.identity {
		return fmt.Errorf("another endpoint is already named %q%s; give each its own with the name option",
			name, same[0].Source.inBrackets())
	}
	a.handlers[name] = append(same, h)
	if len(same) > 0 {
		return nil
	}
	a.warnOfSharedSecrets(h)
	a.config.Declarations[name] = h.RenamedFrom
	a.config.Endpoints[name] = h.intake.Endpoint
	if backfiller != nil {
		a.config.Backfillers[name] = backfiller
	}
	return nil
}

// reserveNames returns an error if h's present or former name belongs to an endpoint of another name.
func (a *App) reserveNames(h *Handler) error {
	if h.RenamedFrom == h.name() {
		return errors.New("renamed_from: this is its present name; give the new one with the name option")
	}
	for _, name := range []string{h.name(), h.RenamedFrom} {
		owner := a.nameOwners[name]
		if owner != nil && owner.name() != h.name() {
			return fmt.Errorf("renamed_from: it and the endpoint %q%s would both own the events of one name; "+
				"a former name must no longer be in use", owner.name(), owner.Source.inBrackets())
		}
		if name != "" {
			a.nameOwners[name] = h
		}
	}
	return nil
}

// reservePath returns an error if an earlier endpoint takes all of h's requests.
func (a *App) reservePath(h *Handler) error {
	path := strings.ToLower(h.Path)
	for _, earlier := range slices.Concat(a.handlersByPath[""], a.handlersByPath[path]) {
		if earlier.identity != h.identity && earlier.shadows(h) {
			return fmt.Errorf("it would never get a request, because the endpoint %q%s takes them all first; "+
				"give each its own path, or to send one event to several apps, "+
				"use one endpoint with a `target` block for each",
				earlier.name(), earlier.Source.inBrackets())
		}
	}
	a.handlersByPath[path] = append(a.handlersByPath[path], h)
	return nil
}

// warnOfSharedSecrets warns once for the whole config.
func (a *App) warnOfSharedSecrets(h *Handler) {
	checker := h.intake.Verifier
	if !checker.Provider().OwnSecret || a.secretOwners == nil {
		return
	}
	for _, key := range checker.Keys() {
		if owner, shared := a.secretOwners[key.Fingerprint]; shared && owner != h.name() {
			a.log.Warn(
				"two endpoints share a secret, so a request for one also passes at the other; the provider gives each endpoint its own",
				zap.Strings("endpoints", []string{owner, h.name()}),
			)
			a.secretOwners = nil
			return
		}
		a.secretOwners[key.Fingerprint] = h.name()
	}
}
