package posterncaddy

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/catchup"
	"github.com/caddy-postern/postern/internal/endpoint"
)

// api returns nil for a provider that Postern cannot catch up with.
func (c *Config) api() *catchup.API { return catchup.APIs[strings.ToLower(c.Provider)] }

func (c *Config) catchupRules() []rule {
	const needsKey = "it needs api_key"
	hasKey, api := c.APIKey != nil, cmp.Or(c.api(), new(catchup.API))
	listsTypes := c.Events != nil ||
		(len(c.Deliver) == 0 && !slices.ContainsFunc(c.Targets, func(t *Target) bool { return t == nil || t.Events == nil }))
	rules := []rule{
		{
			"api_key",
			hasKey && c.api() == nil,
			"it works only for " + strings.Join(slices.Sorted(maps.Keys(catchup.APIs)), ", ") + "; remove it",
		},
		{"api_url", c.APIURL != "" && !hasKey, needsKey},
		{"backfill_every", c.BackfillEvery != 0 && !hasKey, needsKey},
		{
			"backfill_every",
			c.BackfillEvery != 0 && time.Duration(c.BackfillEvery) < time.Second,
			"it must be at least 1s",
		},
		{
			"backfill_every",
			c.BackfillEvery != 0 && api.ListsEverything && !listsTypes,
			"it needs events, since the provider lists every type, subscribed or not",
		},
		{"backfill_every", c.BackfillEvery != 0 && !api.Redelivers && !c.hasQueue(), "it needs `to` or `deliver`"},
	}
	if c.BackfillScope != "" {
		rules = append(
			rules,
			rule{"backfill_scope", !hasKey, needsKey},
			rule{"backfill_scope", api.ReadScope == nil, "only stripe takes it; remove it"},
			rule{
				"backfill_scope",
				catchup.DeclarableScopes[c.BackfillScope] == 0,
				"it must be live_account or test_account",
			},
		)
	}
	for title, options := range c.eachTarget {
		rules = append(
			rules,
			rule{title + "refresh", options.Refresh != nil && !hasKey, needsKey},
			rule{
				title + "refresh",
				options.Refresh != nil && !api.Refreshes,
				"it does not work for this provider; remove it",
			},
		)
	}
	if err := catchup.CheckURL(c.APIURL); c.APIURL != "" && err != nil {
		rules = append(rules, rule{"api_url", true, err.Error()})
	}
	if hasKey && api.CheckURL != nil {
		if err := api.CheckURL(c.APIURL); err != nil {
			rules = append(rules, rule{"api_url", true, err.Error()})
		}
	}
	if !hasKey || len(c.Secrets) == 0 {
		return rules
	}
	label, first := c.APIKey.Label, c.Secrets[0].Label
	differ := slices.ContainsFunc(
		c.Secrets[1:],
		func(secret Secret) bool { return first == "" || secret.Label != first },
	)
	return append(
		rules,
		// What a provider redelivers comes with its own signature, so no secret has to be chosen for it.
		rule{
			"api_key",
			label == "" && differ && !api.Redelivers,
			"with several secrets, label them and say which the key belongs to: `api_key <key> <label>`",
		},
		rule{
			"api_key",
			label != "" && !slices.ContainsFunc(c.Secrets, func(secret Secret) bool { return secret.Label == label }),
			"no secret has its label",
		},
	)
}

// newBackfiller returns nil without an API key.
func (h *Handler) newBackfiller(app *App, at *endpoint.Endpoint, log *zap.Logger) (*catchup.Backfiller, error) {
	if h.APIKey == nil {
		return nil, nil
	}
	backfiller := &catchup.Backfiller{
		Endpoint:      at,
		Store:         app.config.Store,
		Monitor:       app.engine.Monitor.Endpoint(at.Name),
		Log:           log,
		Label:         h.APIKey.Label,
		PublicURL:     h.wholePublicURL(),
		SpoolDir:      caddy.AppDataDir(),
		Every:         time.Duration(h.BackfillEvery),
		DeclaredScope: catchup.DeclarableScopes[h.BackfillScope],
	}
	key, err := resolveSecret(h.APIKey.Value, h.APIKey.Source, log)
	if err == nil {
		backfiller.Source, err = h.api().Open(catchup.Options{
			URL: cmp.Or(h.APIURL, h.api().URL), Key: strings.TrimSpace(key),
			Secrets: backfiller.Keys(), Store: app.config.Store, Log: log,
		})
	}
	if err != nil {
		return nil, fmt.Errorf("api_key%s: %w", h.APIKey.Source.inBrackets(), err)
	}
	return backfiller, nil
}

// wholePublicURL adds the guarded path to a public_url that is an origin alone.
func (h *Handler) wholePublicURL() *url.URL {
	if h.publicURL == nil || h.publicURL.RequestURI() != "/" {
		return h.publicURL
	}
	if h.Path == "" || strings.Contains(h.Path, "*") {
		return nil
	}
	whole := *h.publicURL
	whole.Path = h.Path
	return &whole
}
