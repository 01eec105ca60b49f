package posterncaddy

import (
	"cmp"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/dustin/go-humanize"
	"github.com/prometheus/common/model"

	"github.com/caddy-postern/postern/caddy/internal/site"
	"github.com/caddy-postern/postern/internal/endpoint"
)

// settingList leaves out the options that have no value.
type settingList []endpoint.Setting

func (l *settingList) add(option string, values ...string) {
	if value := strings.Join(values, " "); value != "" {
		*l = append(*l, endpoint.Setting{Option: option, Value: value})
	}
}

func (l *settingList) addDuration(option string, value time.Duration) {
	if value != 0 {
		l.add(option, model.Duration(value).String())
	}
}

func (h *Handler) describe() endpoint.Description {
	at := h.intake.Endpoint
	var own settingList
	own.add("renamed_from", h.RenamedFrom)
	own.add("events", h.Events...)
	own.add("when", h.When)
	if h.Livemode != nil {
		own.add("livemode", strconv.FormatBool(*h.Livemode))
	}
	own.add("once_per_object", h.OncePerObject...)
	own.add("order_by", h.OrderBy...)
	own.add("inline", at.Inline...)
	own.add("allow_ips", h.AllowIPs...)
	own.addDuration("tolerance", time.Duration(*cmp.Or(h.Tolerance, new(caddy.Duration))))
	own.add("max_body", humanize.IBytes(uint64(at.MaxBody)))
	own.addDuration("keep", at.Retention.Keep)
	own.addDuration("remember", at.Retention.Remember)
	own.addDuration("expect_every", at.ExpectEvery)
	own.addDuration("backfill_every", time.Duration(h.BackfillEvery))
	own.add("backfill_scope", h.BackfillScope)
	description := endpoint.Description{URL: h.webhookURL(), Settings: own, Targets: map[string][]endpoint.Setting{}}
	description.SendCommand = h.sendCommand(description.URL)
	for _, target := range at.Targets {
		options := &TargetOptions{Deliver: h.Deliver, Refresh: h.Refresh}
		if i := slices.IndexFunc(h.Targets, func(named *Target) bool { return named.Name == target.Name }); i >= 0 {
			options = &h.Targets[i].TargetOptions
		}
		description.Targets[target.Name] = options.describe(target, h.site)
	}
	return description
}

func (t *TargetOptions) describe(target *endpoint.Target, within *site.Site) (settings settingList) {
	settings.add("to", within.ListUpstreams(t.Deliver)...)
	settings.add("events", t.Events...)
	settings.add("when", t.When)
	settings.add("order_by", t.OrderBy...)
	settings.add("refresh", t.Refresh...)
	if target.Signer != nil {
		settings.add("sign_with", "a secret of its own")
	}
	settings.addDuration("delay", target.Delay)
	settings.add("concurrency", strconv.Itoa(target.Concurrency))
	if target.Interval > 0 {
		settings.add("rate", "1/"+target.Interval.String())
	}
	settings.addDuration("timeout", target.Timeout)
	var statuses []string
	for _, status := range target.Success {
		statuses = append(statuses, (strconv.Itoa(status) + "xx")[:3])
	}
	settings.add("success", statuses...)
	settings.addDuration("retry_for", target.RetryFor)
	return settings
}

// webhookURL is public_url, or else what the matchers around the endpoint suggest. It never has a query, which may hold a token.
func (h *Handler) webhookURL() string {
	address := url.URL{Scheme: "http", Host: "localhost", Path: h.Path}
	for _, matcher := range h.placement.ListMatchers() {
		if hosts, ok := matcher.(*caddyhttp.MatchHost); ok && len(*hosts) > 0 {
			address.Host = (*hosts)[0]
		} else if paths, ok := matcher.(*caddyhttp.MatchPath); ok && len(*paths) > 0 && h.Path == "" {
			address.Path = (*paths)[0]
		}
	}
	var stripped string
	if h.Path != "" {
		stripped = h.site.StrippedPrefix()
	}
	server, usualPort := h.site.Server(), uint(caddyhttp.DefaultHTTPPort)
	if len(server.TLSConnPolicies) > 0 {
		address.Scheme, usualPort = "https", caddyhttp.DefaultHTTPSPort
	}
	listen, err := caddy.ParseNetworkAddress(cmp.Or(server.Listen...))
	if err == nil && listen.StartPort != usualPort && listen.StartPort != 0 {
		address.Host = net.JoinHostPort(address.Host, strconv.FormatUint(uint64(listen.StartPort), 10))
	}
	called, _, _ := strings.Cut(h.calledURL(address.Scheme+"://"+address.Host+cmp.Or(stripped+address.Path, "/")), "?")
	return called
}

// plainWord is what a shell takes as it is.
var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func (h *Handler) sendCommand(webhookURL string) string {
	if h.Custom != nil || len(h.Settings) > 0 || len(h.Secrets) == 0 || !h.intake.Verifier.CanSign() {
		return ""
	}
	words := []string{
		"caddy",
		"postern",
		"send",
		strings.ReplaceAll(webhookURL, "*", "test"),
		"--provider",
		h.intake.Verifier.Provider().Name,
	}
	if source := secretPlaceholder.FindStringSubmatch(h.Secrets[0].Value); source != nil {
		words = append(words, "--secret-"+source[1], source[2])
	}
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
