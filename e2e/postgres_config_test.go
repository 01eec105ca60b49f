package e2e

import (
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/pgtest"
)

// expectPasswordHidden looks wherever the store's state or its errors are shown.
func (s *server) expectPasswordHidden() {
	s.t.Helper()
	for _, command := range []string{"status", "status --json", "list", "show evt_1", "resume stripe", "backup"} {
		output, _ := s.Postern(newTimeoutContext(s.t), strings.Fields(command)...) // it fails when the store does
		assert.NotEmpty(s.t, output.Stdout+output.Stderr, command)
		assert.NotContains(s.t, output.Stdout+output.Stderr, pgtest.Password, command)
	}
	page := s.send(consoleGet(""))
	assert.Contains(s.t, page.body, "<html")
	assert.NotContains(s.t, page.body, pgtest.Password)
}

func TestPostgresWrongPasswordIsReportedButNotShown(t *testing.T) {
	t.Parallel()
	database := parseURL(t, startCluster(t).URL)
	database.User = url.UserPassword(database.User.Username(), pgtest.Password+"wrong")
	s := newNode(t, database.String())
	// Written out, the URL also passes through the warning about literal secrets.
	s.global = lines("debug", block("postern", "store postgres "+database.String()))

	s.start(endpoint(newApp(t).target()), openConsole(consolePath))

	assert.Contains(t, s.logged(match{"msg": "store is unavailable"}).Field("error"), "password authentication failed")
	assert.Contains(t, s.Log.String(), "{env.")
	assert.NotContains(t, s.expect(storeUnavailable, newEvent("evt_1").request()).body, pgtest.Password)
	s.expectPasswordHidden()
}

func TestPostgresMalformedURLIsRefusedButNotShown(t *testing.T) {
	t.Parallel()
	s, site, addr := newNode(t, ""), endpoint(newApp(t).target()), freeAddr(t)
	s.global = ""
	s.start(`respond "page"`)

	for name, malformed := range map[string]string{
		"bad escape":   "postgres://postern:" + pgtest.Password + "%zz@" + addr + "/db",
		"bad port":     "postgres://postern:" + pgtest.Password + "@127.0.0.1:port/db",
		"bare slash":   "postgres://postern:" + pgtest.Password + "/x@" + addr + "/db",
		"bad option":   "postgres://" + addr + "/db?password=" + pgtest.Password + "&sslmode=maybe",
		"wrong scheme": "mysql://postern:" + pgtest.Password + "@" + addr + "/db",
		"open quote":   "host=127.0.0.1 password='" + pgtest.Password,
	} {
		s.global = block("postern", `store postgres "`+malformed+`"`)
		for _, err := range []error{s.validate(site), s.Reload(newTimeoutContext(t), s.config(site))} {
			if assert.ErrorContains(t, err, "the PostgreSQL URL cannot be read", name) {
				assert.NotContains(t, err.Error(), pgtest.Password, name)
			}
		}
	}
	s.expect("200 page", get("/"))
}

func TestPostgresValidateConnectsToNothing(t *testing.T) {
	t.Parallel()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", freeAddr(t))
	require.NoError(t, err)
	defer listener.Close()
	s := newNode(t, "postgres://postern:"+pgtest.Password+"@"+listener.Addr().String()+"/db")

	require.NoError(t, s.validate(endpoint(newApp(t).target())))

	// Connections are accepted in order, so any of validate's would come before this one.
	marker, err := new(net.Dialer).DialContext(newTimeoutContext(t), "tcp", listener.Addr().String())
	require.NoError(t, err)
	defer marker.Close()
	first, err := listener.Accept()
	require.NoError(t, err)
	defer first.Close()
	assert.Equal(t, marker.LocalAddr().String(), first.RemoteAddr().String())
}
