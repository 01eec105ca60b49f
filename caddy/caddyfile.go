package posterncaddy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/caddy-postern/postern/caddy/internal/routesink"
	"github.com/caddy-postern/postern/internal/when"
)

// parseGlobalOption reads:
//
//	postern {
//		store <module> ...
//		min_free_disk <size>
//		notify <url>
//		notify_after <duration>
//		heartbeat <url>
//		encrypt <key>
//	}
func parseGlobalOption(d *caddyfile.Dispenser, earlier any) (any, error) {
	d.Next()
	if earlier != nil {
		return nil, d.Err("the global options have postern twice; merge the blocks")
	}
	if d.NextArg() {
		return nil, d.Err("in the global options, postern takes only a block; an endpoint belongs in a site")
	}
	var app App
	_, err := parseBlock(d, map[string]option{
		"min_free_disk": one(&app.MinFreeDisk, func(text string) (int64, error) {
			size, err := parseSize(text)
			return size, cmp.Or(err, checkMinFreeDisk(size))
		}),
		"notify":       unlabelled(func(url Secret) { app.Notify = append(app.Notify, url) }),
		"notify_after": one(&app.NotifyAfter, pointer(parseDuration)),
		"encrypt":      unlabelled(func(key Secret) { app.Encrypt = append(app.Encrypt, key) }),
		"heartbeat":    unlabelled(func(url Secret) { app.Heartbeat = &url }),
		"store": func(d *caddyfile.Dispenser) error {
			if !d.NextArg() {
				return errors.New("name the kind of store, as in `store badger <dir>`")
			}
			name := d.Val()
			module, err := caddyfile.UnmarshalModule(d, "postern.stores."+name)
			if err == nil {
				app.StoreRaw = caddyconfig.JSONModuleObject(module, "module", name, nil)
			}
			return err
		},
	}, "notify", "encrypt")
	return httpcaddyfile.App{Name: "postern", Value: caddyconfig.JSON(&app, nil)}, err
}

// parseDirective reads:
//
//	postern [<matcher>] <provider> {
//		name <name>
//		renamed_from <name>
//		secret <value> [<label>]
//		tolerance <duration>
//		allow_ips <ranges...>|published
//		max_body <size>
//		challenge_basic
//		observe
//		expect_every <duration>
//		public_url <url>
//		events <types...>
//		when <expression>
//		livemode true|false
//		once_per_object <types...>
//
//		to <upstreams...>
//		deliver { <directives> }
//		sign_with <secret> [<label>]
//		inline [<types...>|off]
//		wait <duration> [<types...>]
//		delay <duration>
//		concurrency <n>
//		rate <n>/<duration>
//		order_by <json paths...>|off
//		timeout <duration>
//		success <statuses...>
//		retry_for <duration>
//
//		target <name> {
//			to, deliver, events, when, sign_with, refresh,
//			delay, concurrency, rate, order_by, timeout, success, retry_for
//		}
//
//		keep <duration>
//		remember <duration>
//
//		api_key <key> [<label>]
//		api_url <url>
//		backfill_every <duration>
//		backfill_scope live_account|test_account
//		refresh <types...>
//
//		<the provider's own options>
//	}
func parseDirective(h httpcaddyfile.Helper) ([]httpcaddyfile.ConfigValue, error) {
	h.Next()
	handler := &Handler{Config: Config{Source: sourceOf(h.Dispenser)}}
	var matcher caddy.ModuleMap
	if h.NextArg() {
		switch token := h.Val(); {
		case token == "*" || strings.HasPrefix(token, "/"):
			// The handler matches a path itself, to take in its other spellings.
			handler.Path = token
		case strings.HasPrefix(token, "@"):
			h.Prev()
			var err error
			if matcher, _, err = h.MatcherToken(); err != nil {
				return nil, h.WrapErr(err)
			}
		default:
			h.Prev()
			handler.Path = "*"
		}
	}
	if !h.AllArgs(&handler.Provider) {
		return nil, h.Err("write `postern [<matcher>] <provider>`, such as `postern /webhooks/stripe stripe`")
	}
	start := h.Token()
	options, err := handler.providerOptions()
	if err != nil {
		return nil, h.WrapErr(err)
	}
	maps.Copy(options, handler.options())
	maps.Copy(options, handler.TargetOptions.options(h))
	places := map[string]caddyfile.Token{}
	options["target"] = func(d *caddyfile.Dispenser) error {
		return handler.parseTarget(h.WithDispenser(d.NewFromNextSegment()), places)
	}
	own, err := parseBlock(
		h.Dispenser,
		options,
		"secret",
		"sign_with",
		"events",
		"once_per_object",
		"allow_ips",
		"target",
	)
	if err != nil {
		return nil, err
	}
	maps.Copy(places, own)
	if _, mistake := handler.check(); mistake != nil {
		place, ok := places[mistake.option]
		if target, _, _ := strings.Cut(mistake.option, ": "); !ok {
			if place, ok = places[target]; !ok {
				place = start
			}
		}
		if syntax, inExpression := errors.AsType[*when.SyntaxError](mistake.err); inExpression {
			place.Line += syntax.Line - 1
		}
		return nil, errorAt(place, mistake)
	}
	return h.NewRoute(matcher, handler), nil
}

// parseTarget reads a target block, and adds where its options were written to places.
func (c *Config) parseTarget(h httpcaddyfile.Helper, places map[string]caddyfile.Token) error {
	h.Next()
	target := &Target{Source: sourceOf(h.Dispenser)}
	if !h.AllArgs(&target.Name) {
		return errors.New("write `target <name> { ... }`, with `to` or `deliver` in the block")
	}
	places[target.title()] = h.Token()
	own, err := parseBlock(h.Dispenser, target.options(h), "sign_with", "events")
	for name, place := range own {
		places[target.title()+": "+name] = place
	}
	c.Targets = append(c.Targets, target)
	if err != nil {
		return placedError{err}
	}
	return nil
}

func (t *TargetOptions) options(h httpcaddyfile.Helper) map[string]option {
	routes := func(parse func(httpcaddyfile.Helper) (caddyhttp.RouteList, error)) option {
		return func(d *caddyfile.Dispenser) (err error) {
			if t.Deliver != nil {
				return errors.New("give either `to` or `deliver`, not both")
			}
			t.Deliver, err = parse(h.WithDispenser(d.NewFromNextSegment()))
			return err
		}
	}
	return map[string]option{
		"to":          routes(parseTo),
		"deliver":     routes(parseDeliver),
		"events":      list(&t.Events, parseText),
		"when":        t.parseWhen,
		"sign_with":   secretOption(func(secret Secret) { t.SignWith = append(t.SignWith, secret) }),
		"refresh":     list(&t.Refresh, parseText),
		"delay":       one(&t.Delay, pointer(parseDuration)),
		"concurrency": one(&t.Concurrency, parseCount),
		"rate":        one(&t.Rate, pointer(parseRate)),
		"order_by":    list(&t.OrderBy, parseText),
		"timeout":     one(&t.Timeout, parsePositiveDuration),
		"success":     list(&t.Success, parseStatus),
		"retry_for":   one(&t.RetryFor, parsePositiveDuration),
	}
}

// parseWhen takes an expression with or without backticks, as Caddy's expression matcher does.
func (t *TargetOptions) parseWhen(d *caddyfile.Dispenser) error {
	if d.CountRemainingArgs() > 1 {
		t.When = strings.Join(d.RemainingArgsRaw(), " ")
	} else if d.Args(&t.When); strings.TrimSpace(t.When) == "" {
		return errors.New("write an expression in backticks, such as `body.data.object.amount >= 10000`")
	}
	return nil
}

func (c *Config) options() map[string]option {
	return map[string]option{
		"name":            one(&c.Name, parseText),
		"renamed_from":    one(&c.RenamedFrom, parseText),
		"secret":          secretOption(func(secret Secret) { c.Secrets = append(c.Secrets, secret) }),
		"api_key":         secretOption(func(key Secret) { c.APIKey = &key }),
		"api_url":         one(&c.APIURL, parseText),
		"backfill_every":  one(&c.BackfillEvery, parsePositiveDuration),
		"backfill_scope":  one(&c.BackfillScope, parseText),
		"tolerance":       one(&c.Tolerance, pointer(parseDuration)),
		"allow_ips":       list(&c.AllowIPs, parseText),
		"max_body":        one(&c.MaxBody, parseSize),
		"observe":         flag(&c.Observe),
		"expect_every":    one(&c.ExpectEvery, parsePositiveDuration),
		"challenge_basic": flag(&c.ChallengeBasic),
		"public_url":      one(&c.PublicURL, parseText),
		"livemode":        one(&c.Livemode, pointer(parseBool)),
		"once_per_object": list(&c.OncePerObject, parseText),
		"inline":          someOrAll(&c.Inline),
		"wait":            c.parseWait,
		"keep":            one(&c.Keep, parsePositiveDuration),
		"remember":        one(&c.Remember, parsePositiveDuration),
	}
}

// secretOption never quotes an argument.
func secretOption(keep func(Secret)) option {
	return func(d *caddyfile.Dispenser) error {
		secret := Secret{Source: sourceOf(d)}
		if !d.Args(&secret.Value) || strings.TrimSpace(secret.Value) == "" {
			return errors.New(
				"it is empty; if it is written {$NAME}, that variable is unset or its env file begins with a byte order mark; {env.NAME} is safer",
			)
		}
		d.Args(&secret.Label)
		if d.NextArg() {
			return errors.New("it takes a value and an optional label, one secret to a line")
		}
		keep(secret)
		return nil
	}
}

// unlabelled is a secretOption that takes no label.
func unlabelled(keep func(Secret)) option {
	return func(d *caddyfile.Dispenser) error {
		if d.CountRemainingArgs() > 1 {
			return errors.New("it takes one value; give each its own line")
		}
		return secretOption(keep)(d)
	}
}

func (c *Config) parseWait(d *caddyfile.Dispenser) (err error) {
	if !d.NextArg() {
		return errors.New("write `wait <duration> [<types...>]`, or `wait 0` for none")
	}
	c.Wait = &Wait{}
	if !strings.EqualFold(d.Val(), off) {
		c.Wait.Duration, err = parseDuration(d.Val())
	}
	c.Wait.Types = d.RemainingArgs()
	return err
}

func parseTo(h httpcaddyfile.Helper) (caddyhttp.RouteList, error) {
	h.Next()
	if len(h.RemainingArgs()) == 0 || h.NextBlock(0) {
		return nil, errors.New(
			"write `to <upstreams...>`; for the proxy's options, use `deliver { reverse_proxy ... }`",
		)
	}
	h.Reset()
	proxy := &reverseproxy.Handler{RequestBuffers: routesink.ToRequestBufferSize}
	if err := proxy.UnmarshalCaddyfile(h.Dispenser); err != nil {
		return nil, err
	}
	if err := proxy.FinalizeUnmarshalCaddyfile(h); err != nil {
		return nil, err
	}
	return caddyhttp.RouteList{h.NewRoute(nil, proxy)[0].Value.(caddyhttp.Route)}, nil
}

func parseDeliver(h httpcaddyfile.Helper) (caddyhttp.RouteList, error) {
	parsed, err := httpcaddyfile.ParseSegmentAsSubroute(h)
	if err != nil {
		return nil, err
	}
	routes := parsed.(*caddyhttp.Subroute).Routes
	if len(routes) == 0 {
		return nil, errors.New("the block is empty; put a handler such as reverse_proxy or php_fastcgi in it")
	}
	return routes, nil
}

func parseRate(text string) (Rate, error) {
	count, period, _ := strings.Cut(text, "/")
	if period != "" && (period[0] < '0' || period[0] > '9') {
		period = "1" + period // 10/s
	}
	attempts, countErr := parseCount(count)
	per, periodErr := parsePositiveDuration(period)
	if countErr != nil || periodErr != nil {
		return Rate{}, fmt.Errorf("%q is not a rate such as 10/1s", text)
	}
	return Rate{Attempts: attempts, Per: per}, nil
}

func parseStatus(text string) (int, error) {
	digits, isClass := strings.CutSuffix(strings.ToLower(text), "xx")
	status, err := strconv.Atoi(digits)
	if err != nil || isClass != (len(digits) == 1) {
		return 0, fmt.Errorf("%q is neither a status such as 200 nor a class such as 2xx", text)
	}
	return status, nil
}
