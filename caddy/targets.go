package posterncaddy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/caddy/internal/routesink"
	"github.com/caddy-postern/postern/caddy/internal/site"
	"github.com/caddy-postern/postern/internal/catchup"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/when"
	"github.com/caddy-postern/postern/verifier"
)

func (t *Target) title() string { return "target " + t.Name }

// eachTarget yields the endpoint's own options and then each target's, with what comes before their names in a message.
func (c *Config) eachTarget(yield func(string, *TargetOptions) bool) {
	if !yield("", &c.TargetOptions) {
		return
	}
	for _, target := range c.Targets {
		if target != nil && !yield(target.title()+": ", &target.TargetOptions) {
			return
		}
	}
}

func (c *Config) hasQueue() bool { return len(c.Deliver) > 0 || len(c.Targets) > 0 }

func (c *Config) targetRules(provider *verifier.Provider) (rules []rule) {
	names := map[string]bool{event.DefaultTarget: len(c.Deliver) > 0}
	if slices.Contains(c.Targets, nil) {
		return []rule{{"targets", true, "one of them is null"}}
	}
	for _, target := range c.Targets {
		rules = append(
			rules,
			rule{target.title(), !validName.MatchString(target.Name), nameRule},
			rule{
				target.title(),
				names[target.Name] && target.Name == event.DefaultTarget,
				"the endpoint's own `to` or `deliver` has this name already; choose another",
			},
			rule{target.title(), names[target.Name], "another target has this name; give each its own"},
			rule{target.title(), len(target.Deliver) == 0, "it needs `to` or `deliver`"},
		)
		names[target.Name] = true
	}
	for title, options := range c.eachTarget {
		for _, own := range options.rules(provider, c.Secrets) {
			rules = append(rules, rule{title + own.option, own.broken, own.fix})
		}
	}
	const needsQueue = "it applies to queued events; add `to` or `deliver`, or remove it"
	const needsDefault = "here it applies to the endpoint's own `to` or `deliver`, and there is none; move it into a target"
	noQueue, onlyNamed := !c.hasQueue(), len(c.Targets) > 0 && len(c.Deliver) == 0 &&
		(names[event.DefaultTarget] || c.Inline == nil)
	return append(
		rules,
		rule{"inline", noQueue && isOff(c.Inline), "without `to` or `deliver` every event is inline; add one of them"},
		rule{
			"wait",
			!names[event.DefaultTarget] && c.Wait != nil,
			needsQueue,
		},
		rule{"delay", noQueue && c.Delay != nil && *c.Delay != 0, needsQueue},
		rule{
			"concurrency",
			noQueue && c.Concurrency != 0,
			needsQueue,
		},
		rule{"rate", noQueue && c.Rate != nil, needsQueue},
		rule{
			"order_by",
			noQueue && c.OrderBy != nil,
			needsQueue,
		},
		rule{"retry_for", noQueue && c.RetryFor != 0, needsQueue},
		rule{
			"sign_with",
			onlyNamed && c.SignWith != nil,
			needsDefault,
		},
		rule{"refresh", onlyNamed && c.Refresh != nil, needsDefault},
	)
}

func (t *TargetOptions) rules(provider *verifier.Provider, secrets []Secret) []rule {
	rules := []rule{
		{
			"events",
			t.Events != nil && !provider.Fields.HasType(),
			provider.Name + " events have no type here; remove it, or for custom, add event_type",
		},
		typePatternRule("events", t.Events),
		typePatternRule("refresh", t.Refresh),
		{"delay", t.Delay != nil && *t.Delay < 0, "it cannot be negative"},
		{
			"concurrency",
			t.Concurrency < 0 || t.Concurrency > maxConcurrency,
			fmt.Sprintf("it must be between 1 and %d", maxConcurrency),
		},
		{"rate", t.Rate != nil && (t.Rate.Attempts <= 0 || t.Rate.Per <= 0), positive},
		{"timeout", t.Timeout < 0, positive},
		{"retry_for", t.RetryFor < 0, positive},
		{"success", slices.ContainsFunc(t.Success, badStatus), "give statuses from 200 to 599, or classes such as 2xx"},
		jsonPathRule("order_by", t.OrderBy),
		{"sign_with", slices.ContainsFunc(t.SignWith, badLabel), labelRule},
	}
	hasLabel := func(list []Secret, label string) bool {
		return slices.ContainsFunc(list, func(secret Secret) bool { return secret.Label == label })
	}
	// A test event must not leave under the secret that the target trusts for live ones.
	severalLabels := slices.ContainsFunc(secrets, func(secret Secret) bool { return secret.Label != secrets[0].Label })
	for _, own := range t.SignWith {
		rules = append(
			rules,
			rule{
				"sign_with",
				own.Label != "" && !hasLabel(secrets, own.Label),
				"none of the endpoint's secrets has its label",
			},
			rule{
				"sign_with",
				severalLabels &&
					(own.Label == "" || slices.ContainsFunc(secrets, func(secret Secret) bool { return !hasLabel(t.SignWith, secret.Label) })),
				"the endpoint's secrets have several labels, so label all of them and write `sign_with <secret> <label>` once for each label",
			},
		)
	}
	return rules
}

func (t *TargetOptions) filter() (filter endpoint.Filter, err error) {
	filter.Events = t.Events
	if t.When != "" {
		filter.When, err = when.Compile(t.When)
	}
	return filter, err
}

// A targetMaker makes one endpoint's targets.
type targetMaker struct {
	*Handler
	ctx        caddy.Context
	app        *App
	owner      *endpoint.Endpoint
	backfiller *catchup.Backfiller
	log        *zap.Logger
}

// addTargets gives the endpoint its Targets and its Default.
func (m *targetMaker) addTargets() error {
	// The endpoint's filter and order key have been applied before any target's.
	own := m.TargetOptions
	own.Events, own.When, own.OrderBy = nil, "", nil
	target, err := m.newTarget(event.DefaultTarget, &own)
	if err != nil {
		return err
	}
	m.owner.Default = target
	if target.Sink != nil {
		m.owner.Targets = append(m.owner.Targets, target)
	}
	for _, named := range m.Targets {
		if target, err = m.newTarget(named.Name, &named.TargetOptions); err != nil {
			return fmt.Errorf("%s%s: %w", named.title(), named.Source.inBrackets(), err)
		}
		m.owner.Targets = append(m.owner.Targets, target)
		if named.Name == event.DefaultTarget {
			m.owner.Default = target
		}
	}
	return nil
}

func (m *targetMaker) newTarget(name string, own *TargetOptions) (target *endpoint.Target, err error) {
	inherited := &m.TargetOptions
	target = &endpoint.Target{
		Name: name, Endpoint: m.owner, Success: own.Success,
		Delay:       time.Duration(*cmp.Or(own.Delay, inherited.Delay, new(caddy.Duration))),
		Concurrency: cmp.Or(own.Concurrency, inherited.Concurrency, endpoint.DefaultConcurrency),
		Timeout:     time.Duration(cmp.Or(own.Timeout, inherited.Timeout)),
		RetryFor:    cmp.Or(time.Duration(cmp.Or(own.RetryFor, inherited.RetryFor)), endpoint.DefaultRetryFor),
	}
	if target.Success == nil {
		target.Success = inherited.Success
	}
	if rate := cmp.Or(own.Rate, inherited.Rate); rate != nil {
		target.Interval = time.Duration(rate.Per) / time.Duration(rate.Attempts)
	}
	if isOff(own.OrderBy) {
		target.OrderBy = func([]byte) string { return "" }
	} else if own.OrderBy != nil {
		target.OrderBy = endpoint.OrderBy(own.OrderBy)
	}
	if own.Refresh != nil {
		target.Refresh = m.backfiller.Refresh(own.Refresh)
	}
	if target.Filter, err = own.filter(); err != nil {
		return nil, fmt.Errorf("when: %w", err)
	}
	if own.SignWith != nil {
		provider := m.owner.Verifier.Provider()
		if target.Signer, _, err = m.newVerifier(provider, "sign_with", own.SignWith, m.log); err != nil {
			return nil, err
		} else if !target.Signer.CanSign() {
			return nil, fmt.Errorf(
				"sign_with: Postern cannot make %s's kind of signature, so the app gets the provider's own; remove it",
				provider.Name,
			)
		}
	}
	if len(own.Deliver) > 0 {
		routeSink, err := m.newSink(own.Deliver, target.Concurrency)
		if err != nil {
			return nil, fmt.Errorf("deliver: %w", err)
		}
		if name == event.DefaultTarget {
			m.defaultSink = routeSink
		}
		target.Sink = routeSink
	}
	return target, nil
}

// newSink provisions a target's routes.
func (m *targetMaker) newSink(routes caddyhttp.RouteList, concurrency int) (*routesink.Sink, error) {
	app, endpointName := m.app, m.owner.Name
	return routesink.New(m.ctx, routesink.Options{
		Routes: routes,
		Site:   m.site,
		ListSites: func() (sites []*site.Site) {
			for _, handler := range app.handlers[endpointName] {
				sites = append(sites, handler.site)
			}
			return sites
		},
		// Someone who has turned on debug logs wants the proxy's.
		AllowDirect: !m.log.Core().Enabled(zap.DebugLevel),
		Concurrency: concurrency,
	})
}
