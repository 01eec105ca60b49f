package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestValidateWorksBesideARunningServer(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	before, after := newEvent("evt_before"), newEvent("evt_after")
	s.accept(before)

	require.NoError(t, s.validate(endpoint(app.target())))
	elsewhere := filepath.Join(t.TempDir(), "inbox")
	s.global = storeAt(elsewhere)
	require.NoError(t, s.validate(endpoint(app.target())))

	assert.NoDirExists(t, elsewhere)
	s.accept(after)
	app.expect(before)
	app.expect(after)
}

func TestValidateCreatesNoDefaultStore(t *testing.T) {
	t.Parallel()
	app, s := newApp(t), newServer(t)
	store := filepath.Join(s.DataDir(), "postern")

	require.NoError(t, s.validate(endpoint(app.target())))
	assert.NoDirExists(t, store)

	s.start(endpoint(app.target()))
	s.accept(newEvent("evt_1"))
	assert.DirExists(t, store, "where validate would have put it")
}

func TestMistakesStopTheLoadAndNameTheLine(t *testing.T) {
	t.Parallel()
	const apiKey = "sk_test_" + secretMark
	s := newServer(t)
	s.Env = append(s.Env, "API_KEY="+apiKey)

	for name, mistake := range map[string]struct{ site, mentions string }{
		"unknown option":             {endpoint("leeway 5m"), "leeway"},
		"zero tolerance":             {endpoint("tolerance 0"), "tolerance"},
		"unset secret":               {endpointAt(hookPath, "secret {env.UNSET_SECRET}"), "UNSET_SECRET"},
		"API key for a secret":       {endpointAt(hookPath, "secret {env.API_KEY}"), "API key"},
		"queue option no target":     {endpoint("concurrency 2"), "concurrency"},
		"a shell's variable":         {endpointAt(hookPath, "secret ${MAIN_SECRET}"), "{env.NAME}"},
		"one path twice":             {lines(endpoint(), endpointAt(hookPath, "name b", otherSecret.option())), "`target`"},
		"one path twice, in a block": {lines(endpoint(), block("handle", endpointAt(hookPath, "name b", otherSecret.option()))), "never get a request"},
		"one matcher twice": {lines("@a host a", "@b host b", endpointAt("@a", mainSecret.option()),
			endpointAt("@b", "name b", otherSecret.option()), endpointAt("@a", "name c", thirdSecret.option())), "never get a request"},
		"one name twice": {lines(endpoint(), endpointAt("/other", otherSecret.option())), "name"},
	} {
		err := s.validate(mistake.site)
		if assert.ErrorContains(t, err, mistake.mentions, name) {
			assert.Regexp(t, `Caddyfile:\d+`, err.Error(), name)
			assert.NotContains(t, err.Error(), secretMark, name)
		}
	}
}

func TestOnePathMayServeEndpointsThatAreToldApart(t *testing.T) {
	t.Parallel()
	s, second := newServer(t), endpointAt(hookPath, "name b", otherSecret.option())
	for _, site := range []string{
		lines(endpoint(), block("handle_path /shop/*", second)),
		lines("@a host a", block("handle @a", endpoint()), block("handle", second)),
		lines("@a not host a", "@b not host b", endpointAt("@a", mainSecret.option()), endpointAt("@b", "name b", otherSecret.option())),
	} {
		assert.NoError(t, s.validate(site))
	}
}

func TestDoubtfulConfigsWarnOnce(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	warnings := func(text string, directives ...string) int {
		output, err := s.Run(
			newTimeoutContext(t),
			"validate",
			"--config",
			writeFile(t, t.TempDir(), "Caddyfile", s.config(directives...)),
		)
		require.NoError(t, err)
		return strings.Count(output.Stderr, text)
	}
	var many []string
	for i := range 50 {
		many = append(many, endpointAt(fmt.Sprint("/hook", i), fmt.Sprint("name e", i), mainSecret.option()))
	}
	assert.Equal(t, 1, warnings("share a secret", many...))

	bare := endpointAt("", mainSecret.option(), "to localhost:1")
	assert.Equal(t, 1, warnings("has no matcher", bare, "reverse_proxy localhost:1"))
	assert.Zero(t, warnings("has no matcher", bare))
	assert.Zero(t, warnings("has no matcher", block("handle /hook", bare), "reverse_proxy localhost:1"))
	assert.Zero(t, warnings("has no matcher", endpointAt("", mainSecret.option()), "reverse_proxy localhost:1"))
}
