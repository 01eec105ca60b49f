package posterncaddy

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/caddy/internal/accesslog"
	"github.com/caddy-postern/postern/caddy/internal/pathguard"
	"github.com/caddy-postern/postern/caddy/internal/site"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/verifier"
)

// Provision reads the secrets and builds the endpoint.
func (h *Handler) Provision(ctx caddy.Context) error {
	if err := h.provision(ctx); err != nil {
		return fmt.Errorf("endpoint %q%s: %w", h.name(), h.Source.inBrackets(), err)
	}
	return nil
}

func (h *Handler) provision(ctx caddy.Context) (err error) {
	provider, mistake := h.check()
	if mistake != nil {
		return mistake
	}
	log := ctx.Logger(new(App)).With(zap.String("endpoint", h.name()))
	module, err := ctx.App("postern")
	if err != nil {
		return err
	}
	app := module.(*App)
	server, ok := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if !ok {
		return errors.New("the handler must be in an HTTP server's routes")
	}
	// Loading the routes clears their JSON, so this comes first.
	config, err := json.Marshal(&h.Config)
	if err != nil {
		return err
	}
	h.identity = sha256.Sum256(incidental.ReplaceAll(config, nil))
	h.site = site.New(server, h, config)
	h.placement = site.FindPlacement(ctx, server)
	if h.shadowsSite() {
		log.Warn(
			"this endpoint has no matcher, so it takes every request and the site's other handlers get none",
			zap.String(
				"fix",
				"give it a path, as in `postern /webhooks/"+provider.Name+" "+provider.Name+"`",
			),
			zap.String("source", string(h.Source)),
		)
	}
	if h.guard, err = pathguard.New(ctx, h.Path); err != nil {
		return err
	}

	if h.publicURL, err = parsePublicURL(h.PublicURL); err != nil {
		return err
	}
	at, err := h.newEndpoint(app, provider, log)
	if err != nil {
		return err
	}
	backfiller, err := h.newBackfiller(app, at, log)
	if err != nil {
		return err
	}
	if err := (&targetMaker{h, ctx, app, at, backfiller, log}).addTargets(); err != nil {
		return err
	}
	h.accessLog = accesslog.New(ctx, server, provider)
	h.intake = app.engine.NewIntake(app.config, at)
	return app.register(h, backfiller)
}

// incidental matches where a thing was written, and the route groups that the Caddyfile adapter numbers anew at each import.
var incidental = regexp.MustCompile(`"group":"group\d+"|"source":"[^"]*:\d+"`)

// newEndpoint returns the endpoint without its targets.
func (h *Handler) newEndpoint(
	app *App,
	provider *verifier.Provider,
	log *zap.Logger,
) (at *endpoint.Endpoint, err error) {
	at = &endpoint.Endpoint{
		Name:           h.name(),
		RenamedFrom:    h.RenamedFrom,
		StoreID:        app.engine.StoreID,
		Describe:       h.describe,
		Observe:        h.Observe,
		ExpectEvery:    time.Duration(h.ExpectEvery),
		PublicURL:      h.calledURL,
		MaxBody:        cmp.Or(h.MaxBody, provider.MaxBody, endpoint.DefaultMaxBody),
		ChallengeBasic: h.ChallengeBasic,
		Livemode:       h.Livemode,
		OncePerObject:  h.OncePerObject,
		Backfills:      h.APIKey != nil && provider.Fields.Members == "",
		Retention:      h.retention(),
		Wait:           endpoint.DefaultWait,
		WaitFor:        provider.Awaited,
	}
	if guard := h.guard; guard.IsLiteral() {
		at.Path = guard.Path()
		at.Guards = func(escaped string) bool {
			path, _ := url.PathUnescape(escaped) // the server has parsed it before
			return guard.MatchesLiteral(path)
		}
	}
	switch {
	case !h.hasQueue():
		at.Inline = []string{"*"}
	case h.Inline == nil:
		at.InlinePerishable = len(h.Deliver) > 0 ||
			slices.ContainsFunc(h.Targets, func(t *Target) bool { return t.Name == event.DefaultTarget })
	case !isOff(h.Inline):
		at.Inline = h.Inline
	}
	if h.Wait != nil {
		at.Wait, at.WaitFor = time.Duration(h.Wait.Duration), h.Wait.Types
		if len(h.Wait.Types) == 0 {
			at.WaitFor = []string{"*"}
		}
	}
	var options verifier.Options
	if at.Verifier, options, err = h.newVerifier(provider, "secret", h.Secrets, log); err != nil {
		return nil, err
	}
	at.Diagnose = func(request *verifier.Request, now time.Time) verifier.Diagnosis {
		return verifier.Diagnose(provider, options, request, now)
	}
	if at.Filter, err = h.filter(); err != nil {
		return nil, fmt.Errorf("when: %w", err)
	}
	at.AllowIP, err = app.allowIP(h.AllowIPs, provider)
	return at, err
}
