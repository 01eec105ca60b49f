package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/harness"
)

// rootProxy delivers with a header that shows which root and variables the delivery had.
func rootProxy(app *app) string {
	return block(
		"deliver",
		block(app.proxy(), "header_up X-Seen {http.vars.root}|{http.vars.tier}|{region}|{http.request.orig_uri}"),
	)
}

func TestDeliveryHasTheVariablesOfItsOwnBlock(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	s := newServer(t)
	other := freeAddr(t)
	site := lines(
		block("handle_path /shop/*", "root * /srv/shop", "import hook"),
		block("handle_path /blog/*", "root * /srv/blog", "import hook"),
		block("handle", "root * /srv/main", "respond main"),
	)
	snippet := block("(hook)", endpoint(rootProxy(app))) + "\n"
	config := strings.Replace(s.config(site), "http://:", snippet+"http://:", 1) +
		block("http://:"+harness.Port(other), block("handle_path /shop/*", "root * /srv/second", "import hook"))
	require.NoError(t, s.Start(newTimeoutContext(t), config))

	for i, prefix := range []string{"/blog", "/shop"} {
		s.expect(accepted, newEvent(fmt.Sprint("evt_", i)).request().at(prefix+hookPath))
		d := app.next()
		assert.Regexp(t, "^/srv"+prefix+`\|.*\|`+prefix+hookPath+"$", d.Header.Get("X-Seen"))
		assert.Equal(t, hookPath, d.RequestURI)
	}
	s.Addr = other
	s.expect(accepted, newEvent("evt_second").request().at("/shop"+hookPath))
	assert.Regexp(t, "^/srv/second", app.next().Header.Get("X-Seen"))
}

func TestVarsAndMapReachADeliveryWithoutARoot(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	s := startServer(t, "vars tier gold", block("map {host} {region}", "eu.example eu"), endpoint(rootProxy(app)))

	s.expect(accepted, newEvent("evt_1").request().onHost("eu.example"))

	assert.Equal(t, "|gold|eu|/hook", app.next().Header.Get("X-Seen"))
}

func TestPHPUnderHandlePathGetsItsOwnEventsEvenAfterThePathChanges(t *testing.T) {
	t.Parallel()
	php, main := startPHP(t), t.TempDir()
	writeFile(t, main, "index.php", "<?php echo 'the main site';")
	site := func(prefix string) string {
		return lines(
			block("handle_path "+prefix+"/*", "root * "+php.root, endpoint(block("deliver", php.fastcgi()))),
			block("handle", "root * "+main, php.fastcgi()))
	}
	s := startServer(t, site("/shop"))
	first, second := newEvent("evt_1"), newEvent("evt_2")

	s.expect(accepted, first.request().at("/shop"+hookPath))
	assert.Equal(t, "/shop"+hookPath, php.app.expect(first).RequestURI)

	s.postern("pause", "stripe")
	s.expect(accepted, second.request().at("/shop"+hookPath))
	s.reload(site("/store"))
	s.postern("resume", "stripe")
	php.app.expect(second)
}

func TestAccessLogHidesTokens(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	token := secretMark + "token"
	file := filepath.Join(t.TempDir(), "access.log")
	s := newServer(t)
	s.Env = append(s.Env, "TOKEN="+token)
	s.start(block("log", "output file "+file),
		block("postern /gitlab gitlab", "secret {env.TOKEN}", app.target()),
		block("postern /telegram telegram", "secret {env.TOKEN}", app.target()),
		block("postern /meta meta", "secret {env.TOKEN}", "verify_token {env.TOKEN}", app.target()))

	for name, r := range map[string]request{
		"gitlab":   postJSON("{}").at("/gitlab").withHeader("X-Gitlab-Token", token),
		"telegram": postJSON("{}").at("/telegram").withHeader("X-Telegram-Bot-Api-Secret-Token", token),
		"meta":     get("/meta?hub.mode=subscribe&hub.challenge=1&hub.verify_token=" + token),
	} {
		assert.Equal(t, http.StatusOK, s.send(r).code, name)
	}

	s.stop() // the server's own log is searched for the token when the test ends
	written, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Len(
		t,
		regexp.MustCompile(`"handled request".*REDACTED.*"status":200.*"postern_outcome"`).FindAll(written, -1),
		3,
	)
	assert.Equal(t, 3, bytes.Count(written, []byte("\n")))
	assert.NotContains(t, string(written), token)
}
