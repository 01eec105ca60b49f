package e2e

import (
	"cmp"
	"encoding/hex"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type listedProvider struct{ Name, Time, Duplicates, Handshake, Delivery, Evidence string }

func TestProvidersListsWhatTheDocsDo(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	docs, err := os.ReadFile("../docs/providers.md")
	require.NoError(t, err)

	listed, table := posternJSON[[]listedProvider](s, "providers"), s.postern("providers")

	require.GreaterOrEqual(t, len(listed), 130)
	for _, p := range listed {
		row := strings.Join(
			[]string{"`" + p.Name + "`", p.Time, p.Duplicates, p.Handshake, p.Delivery, p.Evidence},
			" | ",
		)
		assert.Contains(t, string(docs), "| "+row+" |")
		assert.Regexp(t, "(?m)^"+p.Name+" +"+regexp.QuoteMeta(p.Time), table)
	}
}

func TestUnknownProviderStopsTheLoadAndNamesTheNearest(t *testing.T) {
	t.Parallel()
	s := newServer(t)

	err := s.Start(newTimeoutContext(t), s.config(block("postern /hook shopfy", mainSecret.option())))

	require.ErrorContains(t, err, "unknown provider")
	assert.Regexp(t, `did you mean \W*shopify`, err.Error())
}

// There is one provider here for each place that a signature can be in, and each kind of key.
func TestSendAndCheckSpeakEachKindOfScheme(t *testing.T) {
	t.Parallel()
	text, apple, google := mainSecret.value(), accountAt(t, "app-store"), accountAt(t, "google-pubsub")
	cases := []struct {
		provider, secret string
		signingKey       string // if it is not the secret
		options          []string
	}{
		{provider: "github", secret: text},
		{provider: "slack", secret: text},
		{provider: "twilio", secret: text},
		{provider: "hubspot", secret: text},
		{provider: "mailgun", secret: text},
		{provider: "linear", secret: text},
		{provider: "telegram", secret: text},
		{provider: "chargebee", secret: "hooks:" + text},
		{provider: "adyen", secret: hex.EncodeToString([]byte(text))},
		{provider: "svix", secret: standardSecret},
		{provider: "discord", secret: discordPublicKey(), signingKey: hex.EncodeToString(discordKey)},
		{provider: "netlify", secret: text},
		{provider: "figma", secret: text},
		{provider: "dropbox-sign", secret: text},
		{provider: "mercado-pago", secret: text},
		{provider: "braintree", secret: text, options: []string{"public_key public"}},
		{provider: "mailchimp", secret: text, options: []string{"token_query key"}},
		{
			provider:   "app-store",
			secret:     apple.Secret,
			signingKey: apple.Signing,
			options:    []string{"bundle_id com.example.app", "environment Sandbox"},
		},
		{
			provider:   "google-pubsub",
			secret:     google.Secret,
			signingKey: google.Signing,
			options:    []string{"service_accounts push@example.com"},
		},
		{provider: "custom", secret: text, options: []string{
			"header Acme-Signature",
			"item v1",
			"timestamp item:t",
			"signed timestamp . body",
			"event_id json:id",
			"event_type json:type",
		}},
	}
	app, dir := startApp(t), t.TempDir()
	var directives []string
	for _, c := range cases {
		directives = append(directives, block("postern /"+c.provider+" "+c.provider,
			"secret {file."+writeFile(t, dir, c.provider, c.secret)+"}", lines(c.options...), app.target()))
	}
	s := startServer(t, directives...)

	for _, c := range cases {
		t.Run(c.provider, func(t *testing.T) {
			args := []string{
				s.URL("/" + c.provider), "--provider", c.provider,
				"--secret-file", writeFile(t, t.TempDir(), "secret", cmp.Or(c.signingKey, c.secret)),
			}
			for _, option := range c.options {
				args = append(args, "-o", option)
			}
			for _, command := range []string{"send", "check"} {
				_, err := s.Postern(newTimeoutContext(t), append([]string{command}, args...)...)
				require.NoError(t, err)
				assert.Equal(
					t,
					c.provider,
					receive(t, app.arrivals, "the sample").Header.Get("Postern-Endpoint"),
					command,
				)
			}
		})
	}
}

func TestSendSignsACustomSchemeAsDeclared(t *testing.T) {
	t.Parallel()
	app, s := startApp(t), newServer(t)

	// Straight to the app, so that the signature checked is the command's own.
	s.postern("send", "http://"+app.addr+hookPath, "--provider", "custom", "--secret-env", string(mainSecret),
		"-o", "header X-Signature", "-o", "prefix sha256=", "-o", "encoding base64")

	d := app.next()
	assert.Equal(t, "sha256="+base64MAC(string(d.body)), d.Header.Get("X-Signature"))
}

func TestCheckFailsUnderAnotherProvidersScheme(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "github")

	output := s.posternFails("check", s.URL(hookPath), "--provider", "shopify", "--secret-env", string(mainSecret))

	assert.Regexp(t, `FAIL +a signed event is accepted`, output.Stdout)
	s.expectNoEvents(app)
}
