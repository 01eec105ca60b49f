package posterncaddy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/verifier"
)

// Upper bounds that catch a slip of the keyboard.
const (
	maxConcurrency = 1024
	maxMaxBody     = 256 << 20
)

// A configError is a mistake in one option, or with none named, in the whole.
type configError struct {
	option string
	err    error
}

func (e *configError) Error() string {
	if e.option == "" {
		return e.err.Error()
	}
	return e.option + ": " + e.err.Error()
}

// off is the word that turns a list option off.
const off = "off"

// published is the word for a provider's own list of addresses.
const published = "published"

func isOff(list []string) bool { return len(list) == 1 && strings.EqualFold(list[0], off) }

// Names and labels go into headers, metrics and URLs.
var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

const nameRule = "use up to 64 letters, digits, dots, dashes and underscores"

const labelRule = "a label is not valid; " + nameRule + ", and give each secret its own line"

func (c *Config) name() string { return cmp.Or(c.Name, strings.ToLower(c.Provider)) }

func (c *Config) retention() event.Retention {
	return event.Retention{Keep: time.Duration(c.Keep), Remember: time.Duration(c.Remember)}.WithDefaults()
}

func (c *Config) window(provider *verifier.Provider) time.Duration {
	if c.Tolerance != nil {
		return time.Duration(*c.Tolerance)
	}
	return provider.Schemes[0].Window
}

const positive = "it must be more than zero"

// A rule is one thing that can be wrong with an option.
type rule struct {
	option string
	broken bool
	fix    string
}

// check finds the mistakes that show without reading a secret.
func (c *Config) check() (*verifier.Provider, *configError) {
	provider, err := c.provider()
	if err != nil {
		return nil, &configError{err: err}
	}
	rules := []rule{
		{"name", !validName.MatchString(c.name()), nameRule},
		{"path", c.Path != "" && c.Path[0] != '/' && c.Path[0] != '*', "it must begin with /"},
		{
			"path",
			strings.ContainsAny(c.Path, "?#{"),
			"it cannot hold a query or a placeholder; use a named matcher for those",
		},
		{"secret", len(c.Secrets) == 0 && !provider.SecretOptional, "none is given; add `secret {env.YOUR_VARIABLE}`"},
		{"secret", slices.ContainsFunc(c.Secrets, badLabel), labelRule},
		{"secret", provider.Unsigned() && len(c.Secrets) > 0, "algorithm none checks no secret; remove one of the two"},
		{
			"algorithm",
			provider.Unsigned() && !limitsAddresses(c.AllowIPs),
			"with none, anyone could send events; list the sender's own addresses under allow_ips",
		},
		{
			"tolerance",
			c.Tolerance != nil && *c.Tolerance <= 0,
			positive + ": without it, a captured request could be replayed for ever",
		},
		{"tolerance", c.Tolerance != nil && !provider.SignsTime(), provider.Name + " signs no time; remove it"},
		{
			"tolerance",
			provider.HasToken() && 2*c.window(provider) > c.retention().Remember,
			fmt.Sprintf(
				"it is %s, and must be at most half of remember, or a used token would be forgotten while it still passes",
				c.window(provider),
			),
		},
		{"livemode", c.Livemode != nil && !provider.Fields.HasLive(), provider.Name + " has no modes; remove it"},
		{
			"once_per_object",
			c.OncePerObject != nil && !provider.Fields.HasObject(),
			provider.Name + " events name no object; remove it",
		},
		{
			"once_per_object",
			c.OncePerObject != nil && (!provider.KnowsCopies() || provider.HasToken()),
			provider.Name + " events have no ID that it could work with; remove it",
		},
		{
			"allow_ips",
			slices.Contains(c.AllowIPs, published) && provider.Addresses == nil,
			"Postern has no published list for " + provider.Name + "; give the ranges",
		},
		{"max_body", c.MaxBody < 0 || c.MaxBody > maxMaxBody, "it must be between 1 byte and 256MiB"},
		{"wait", c.Wait != nil && c.Wait.Duration < 0, "it cannot be negative"},
		typePatternRule("once_per_object", c.OncePerObject),
		typePatternRule("inline", c.Inline),
		typePatternRule("wait", cmp.Or(c.Wait, new(Wait)).Types),
		{"keep", c.Keep < 0, positive},
		{"keep", c.Remember != 0 && c.Keep > c.Remember, "it cannot be longer than remember"},
		{
			"remember",
			c.Remember != 0 && time.Duration(c.Remember) < max(provider.RetryWindow, time.Second),
			fmt.Sprintf(
				"%s retries for %s, and a retry of a forgotten event would be delivered again",
				provider.Name,
				provider.RetryWindow,
			),
		},
	}
	for _, rule := range slices.Concat(rules, c.targetRules(provider), c.catchupRules(), c.watchRules()) {
		if rule.broken {
			return nil, &configError{rule.option, errors.New(rule.fix)}
		}
	}
	for title, options := range c.eachTarget {
		if _, err := options.filter(); err != nil {
			return nil, &configError{title + "when", err}
		}
	}
	if _, err := parseRanges(c.AllowIPs); err != nil {
		return nil, &configError{"allow_ips", err}
	}
	if _, err := parsePublicURL(c.PublicURL); err != nil {
		return nil, &configError{"public_url", err}
	}
	return provider, nil
}

// badLabel also catches a second secret in the label's place, which would be logged.
func badLabel(secret Secret) bool {
	return secret.Label != "" && (!validName.MatchString(secret.Label) || strings.HasPrefix(secret.Label, "whsec_"))
}

func badStatus(status int) bool { return (status < 2 || status > 5) && (status < 200 || status > 599) }
