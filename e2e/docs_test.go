package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	caddyfileBlock  = regexp.MustCompile("(?ms)^```caddyfile\n(.*?)^```$")
	envPlaceholder  = regexp.MustCompile(`\{env\.(\w+)\}`)
	filePlaceholder = regexp.MustCompile(`\{file\.[^}]+\}`)
)

// exampleValue returns something that will do for a variable in the docs.
func exampleValue(t *testing.T, name string) string {
	t.Helper()
	switch {
	case strings.HasSuffix(name, "_HASH"):
		return "$2a$04$" + strings.Repeat("a", 53) // the shape of bcrypt
	case strings.HasSuffix(name, "DATABASE_URL"):
		return "postgres://postern@" + freeAddr(t) + "/postern"
	case strings.HasSuffix(name, "_URL"):
		return "http://" + freeAddr(t)
	case strings.HasPrefix(name, "POSTERN_KEY"):
		return fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	case strings.HasSuffix(name, "_READ_KEY"):
		return "rk_test_example"
	default:
		return secret(name).value()
	}
}

func TestEveryCaddyfileInTheDocsIsValid(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob("../docs/*.md")
	require.NoError(t, err)
	found := 0
	for _, page := range pages {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for i, example := range caddyfileBlock.FindAllStringSubmatch(string(text), -1) {
			found++
			t.Run(fmt.Sprint(filepath.Base(page), "/", i+1), func(t *testing.T) {
				s, dir := newServer(t), t.TempDir()
				s.savePublished("192.0.2.1")
				for _, variable := range envPlaceholder.FindAllStringSubmatch(example[1], -1) {
					s.Env = append(s.Env, variable[1]+"="+exampleValue(t, variable[1]))
				}
				config := filePlaceholder.ReplaceAllLiteralString(
					example[1],
					"{file."+writeFile(t, dir, "secret", mainSecret.value())+"}",
				)

				_, err := s.Run(newTimeoutContext(t), "validate", "--config", writeFile(t, dir, "Caddyfile", config))

				assert.NoError(t, err)
			})
		}
	}
	assert.Positive(t, found)
}

func TestWooCommerceRecipeGuardsTheGatewayAlone(t *testing.T) {
	t.Parallel()
	recipes, err := os.ReadFile("../docs/recipes.md")
	require.NoError(t, err)
	matcher := regexp.MustCompile(`@stripe expression .*wc-api.*`).FindString(string(recipes))
	require.NotEmpty(t, matcher)
	app := startApp(t)
	s := startServer(
		t,
		matcher,
		endpointAt("@stripe", mainSecret.option(), "success 200", app.target()),
		`respond "the shop"`,
	)

	for i, path := range []string{
		"/?wc-api=wc_stripe",
		"/?wc-api=WC_Stripe",
		"/?wc%2Dapi=wc%5Fstripe",
		"/?wc-api=other&wc-api=wc_stripe",
		"/index.php?lang=en&wc-api=wc_stripe",
		"/any/page/?wc-api=wc_stripe",
		"/wc-api/wc_stripe",
		"/wc-api//WC_Stripe/",
		"/wc-api/wc%5Fstripe",
		"/index.php/wc-api/wc_stripe/",
	} {
		e := newEvent(fmt.Sprint("evt_", i))
		s.expect("401 missing_header", e.request().unsigned().at(path))
		s.expect(accepted, e.request().at(path))
		assert.Equal(t, path, app.expect(e).RequestURI)
	}
	for _, path := range []string{"/", "/checkout/", "/?s=wc_stripe", "/?wc-ajax=wc_stripe_verify_intent", "/?wc-api=wc_gateway_paypal", "/wc-api/v3/orders"} {
		s.expect("200 the shop", get(path))
		s.expect("200 the shop", postForm("a=1").at(path))
	}
}
