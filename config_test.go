package postern

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	_ "github.com/caddyserver/caddy/v2/modules/standard"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func adapt(caddyfile string) ([]byte, error) {
	config, _, err := caddyconfig.GetAdapter(
		"caddyfile",
	).Adapt(
		[]byte(caddyfile),
		map[string]any{"filename": "Caddyfile"},
	)
	return config, err
}

// validate does what `caddy validate` does, without its logs.
func validate(caddyfile string) error {
	adapted, err := adapt(caddyfile)
	if err != nil {
		return err
	}
	var config caddy.Config
	if err := json.Unmarshal(adapted, &config); err != nil {
		return err
	}
	config.Logging = &caddy.Logging{
		Logs: map[string]*caddy.CustomLog{"default": {BaseLog: caddy.BaseLog{Level: "PANIC"}}},
	}
	return caddy.Validate(&config)
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(content)
}

func TestEveryOptionHasItsJSONForm(t *testing.T) {
	caddyfile := readFile(t, "testdata/options.Caddyfile")
	for _, saved := range []string{caddyfile, strings.ReplaceAll(caddyfile, "\n", "\r\n"), "\ufeff" + caddyfile} {
		adapted, err := adapt(saved)
		require.NoError(t, err)
		assert.JSONEq(t, readFile(t, "testdata/options.json"), string(adapted))
	}
}

func TestEveryCaddyfileInTheDocsAdapts(t *testing.T) {
	_, err := adapt(readFile(t, "Caddyfile.example"))
	require.NoError(t, err)

	pages, err := filepath.Glob("docs/*.md")
	require.NoError(t, err)
	found := 0
	for _, page := range append(pages, "README.md") {
		for _, block := range regexp.MustCompile("(?s)```caddyfile\n(.*?)```").FindAllStringSubmatch(readFile(t, page), -1) {
			found++
			_, err := adapt(block[1])
			require.NoError(t, err, "in %s:\n%s", page, block[1])
		}
	}
	assert.Positive(t, found)
}

func TestMistakesNameThePlaceAndTheCure(t *testing.T) {
	t.Setenv("GOOD", "whsec_private")
	t.Setenv("API_KEY", "sk_live_private")
	for line, expected := range map[string]string{
		"tolrance 5m":                   `did you mean "tolerance"?`,
		"whsec_private":                 "may be a secret",
		"tolerance 0":                   "replayed",
		"tolerance 300":                 "such as 30s",
		"tolerance 1m 2m":               "exactly one",
		"secret {$UNSET}":               "unset",
		"secret {$UNSET} live":          "begins with whsec_",
		`secret ""`:                     "empty",
		"secret {env.UNSET}":            "{env.UNSET} is unset",
		"secret {file./no/such/file}":   "unreadable",
		"secret {http.request.host}":    "only placeholders",
		"secret {env.API_KEY}":          "API key",
		"secret whsec_a whsec_private":  "its own line",
		"name a/b":                      "letters, digits",
		"allow_ips 192.0.2":             "neither an address",
		"max_body lots":                 "such as 10MiB",
		"events invoice.paid, charge.*": "spaces alone",
		"livemode live":                 "neither true nor false",
		"concurrency 0":                 "above zero",
		"concurrency 8":                 "add `to` or `deliver`",
		"wait 1s":                       "add `to` or `deliver`",
		"inline off":                    "every event is inline",
		"rate 10":                       "such as 10/1s",
		"order_by $.data":               "with dots",
		"success 2":                     "such as 2xx",
		"success 100":                   "from 200 to 599",
		"timeout 0":                     "more than zero",
		"refresh invoice.*":             "needs api_key",
		"backfill_every 1h":             "needs api_key",
		"api_key {env.GOOD}":            "begins with rk_",
		"api_key {env.API_KEY} live":    "no secret has its label",
		"keep 0":                        "more than zero",
		"remember 1d":                   "retries for 72h",
		"to":                            "to <upstreams...>",
		"deliver":                       "block is empty",
	} {
		t.Run(line, func(t *testing.T) {
			err := validate(":8080 {\n postern /hook stripe {\n  secret {env.GOOD}\n  " + line + "\n }\n}")
			require.ErrorContains(t, err, expected)
			assert.Contains(t, err.Error(), "Caddyfile:4")
			assert.NotContains(t, err.Error(), "private")
		})
	}
}

func TestMistakesInAWholeEndpoint(t *testing.T) {
	const secret = " {\n secret whsec_a\n"
	for site, expected := range map[string]string{
		"postern /hook":                                                               "postern [<matcher>] <provider>",
		"postern /hook stripe":                                                        "none is given",
		"postern /hook strpe":                                                         `did you mean "stripe"?`,
		"postern github" + secret + "tolerance 1m\n}":                                 "signs no time",
		"postern github" + secret + "livemode true\n}":                                "has no modes",
		"postern shopify" + secret + "allow_ips published\n}":                         "no published list",
		"postern square" + secret + "public_url shop.example\n}":                      "such as https://",
		"postern mailgun" + secret + "tolerance 30d\n}":                               "half of remember",
		"postern stripe" + secret + "secret whsec_b\n api_key rk_a\n}":                "say which",
		"postern stripe" + secret + "api_key rk_a\n api_url http://stripe.example\n}": "must be https",
		"postern stripe" + secret + "api_key rk_a\n backfill_every 1h\n to :1\n}":     "needs events",
		"postern aws-sns":                                                             "needs the option topics",
		"postern custom" + secret + "}":                                               "name the header",
		"postern @missing stripe":                                                     "unrecognized matcher",
		"postern /hook?a=b stripe" + secret + "}":                                     "named matcher",
		"postern stripe" + secret + "name a\n name b\n}":                              "given twice",
		"postern stripe" + secret + "to :1\n deliver {\n respond\n }\n}":              "not both",
		"postern /a stripe" + secret + "}\n postern /b stripe" + secret + "}":         `already named "stripe" (Caddyfile:2)`,
	} {
		assert.ErrorContains(t, validate(":8080 {\n"+site+"\n}"), expected)
	}
}

func TestASnippetMayServeSeveralSites(t *testing.T) {
	require.NoError(t, validate(`
		(hook) {
			postern /hook stripe {
				secret whsec_a
				deliver {
					handle /hook {
						respond 200
					}
					handle {
						respond 404
					}
				}
			}
		}
		:8080, :8081 {
			import hook
		}
		:8082 {
			import hook
		}`))
}

func TestMistakesInTargets(t *testing.T) {
	for block, expected := range map[string]string{
		"target a {\n to :1\n when `body.amount >> 1`\n }": `column 14 of the expression.*Caddyfile:6`,
		"target a {\n to :1\n when `true &&\n bodi.a`\n }": `column 2 of the expression: undeclared reference to 'bodi'.*Caddyfile:7`,
		"when `event.type`":                                      `must give true or false.*Caddyfile:4`,
		"target a {\n events a.b\n }":                            "target a: it needs `to` or `deliver`.*Caddyfile:4",
		"target a {\n to :1\n concurency 2\n }":                  `did you mean "concurrency"\?, at Caddyfile:6$`,
		"target a {\n to :1\n }\n target a {\n to :2\n }":        `another target has this name.*Caddyfile:7`,
		"to :1\n target default {\n to :2\n }":                   `has this name already.*Caddyfile:5`,
		"target a/b {\n to :1\n }":                               `letters, digits`,
		"target {\n to :1\n }":                                   "write `target <name>",
		"target a {\n to :1\n }\n wait 1s":                       "add `to` or `deliver`.*Caddyfile:7",
		"target a {\n to :1\n }\n sign_with whsec_c":             `move it into a target`,
		"target a {\n to :1\n sign_with whsec_c test\n }":        `none of the endpoint's secrets has its label.*Caddyfile:6`,
		"secret whsec_b test\n to :1\n sign_with whsec_c live\n": `once for each label`,
		"target a {\n to :1\n sign_with {env.UNSET}\n }":         `target a \(Caddyfile:4\): sign_with 1 \(Caddyfile:6\): .*is unset`,
	} {
		err := validate(":8080 {\n postern /hook stripe {\n secret whsec_a live\n " + block + "\n }\n}")
		require.Error(t, err, block)
		assert.Regexp(t, expected, err.Error())
	}
	assert.ErrorContains(
		t,
		validate(":8080 {\n postern /hook adyen {\n secret abcd\n to :1\n sign_with abce\n }\n}"),
		"cannot make adyen's kind of signature",
	)
}
