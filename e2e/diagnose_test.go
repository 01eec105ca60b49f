package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type diagnosis struct {
	Valid bool
	Cause string
}

// capture saves a request's signature with a body, as a proxy's dump would.
func capture(t *testing.T, r request, body []byte) string {
	t.Helper()
	return writeFile(
		t,
		t.TempDir(),
		"request.http",
		fmt.Sprintf("POST %s HTTP/1.1\r\nHost: shop.example.com\r\n%s: %s\r\nContent-Length: %d\r\n\r\n%s",
			r.path, signatureHeader, r.header.Get(signatureHeader), len(body), body),
	)
}

func TestVerifyFindsTheUsualCauses(t *testing.T) {
	t.Parallel()
	s := newServer(t) // never started: verify works offline
	// The usual body has one object on a single line, which Stripe's encoder never writes.
	var indented, compact bytes.Buffer
	require.NoError(t, json.Indent(&indented, newEvent("evt_1").body(), "", "  "))
	r := signedRequest(indented.Bytes())
	require.NoError(t, json.Compact(&compact, r.body))
	anHourAgo := time.Now().Add(-time.Hour)
	old := capture(t, r.signedAt(anHourAgo, mainSecret), r.body)
	intact := capture(t, r, r.body)

	for name, tc := range map[string]struct {
		file, secret, flags string
		want                diagnosis
	}{
		"intact":            {file: intact, want: diagnosis{Valid: true}},
		"clock":             {file: old, want: diagnosis{Cause: "clock"}},
		"as of its arrival": {file: old, flags: "--at " + strconv.FormatInt(anHourAgo.Unix(), 10), want: diagnosis{Valid: true}},
		"our whitespace":    {file: intact, secret: mainSecret.value() + "\n", want: diagnosis{Valid: true, Cause: "secret_whitespace"}},
		"their whitespace":  {file: capture(t, r.signedBy(mainSecret+"\n"), r.body), want: diagnosis{Cause: "secret_whitespace"}},
		"added newline":     {file: capture(t, r, []byte(string(r.body)+"\n")), want: diagnosis{Cause: "newline"}},
		"line ends":         {file: capture(t, r, bytes.ReplaceAll(r.body, []byte("\n"), []byte("\r\n"))), want: diagnosis{Cause: "line_ends"}},
		"re-serialised":     {file: capture(t, r, compact.Bytes()), want: diagnosis{Cause: "reserialised_json"}},
		"API key":           {file: intact, secret: "sk_test_" + secretMark, want: diagnosis{Cause: "wrong_kind_of_key"}},
		"another secret":    {file: intact, secret: otherSecret.value(), want: diagnosis{Cause: "unknown"}},
	} {
		secretFile := writeFile(t, t.TempDir(), "secret", cmp.Or(tc.secret, mainSecret.value()))
		output, err := s.Postern(
			newTimeoutContext(t),
			append([]string{"verify", tc.file, "--secret-file", secretFile, "--json"}, strings.Fields(tc.flags)...)...)
		assert.Equal(t, tc.want, decodeJSON[diagnosis](t, output.Stdout), name)
		assert.Equal(t, tc.want.Valid, err == nil, "%s: the exit status", name)
		assert.NotContains(t, output.Stdout+output.Stderr, secretMark, name)
	}

	body := writeFile(t, t.TempDir(), "body.json", string(r.body))
	header := signatureHeader + ": " + r.header.Get(signatureHeader)
	assert.Regexp(t, "^valid", s.postern("verify", body, "-H", header, "--secret-env", string(mainSecret)))
}

func TestCheckPassesOnlyAGuardedURL(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	s := startServer(t, endpoint(app.target()),
		block("@exact", "path_regexp ^/exact$"), endpointAt("@exact", "name exact", otherSecret.option()),
		"respond /refusing* 401", "respond ok")
	s.Env = append(s.Env, "STRIPE_WEBHOOK_SECRET=")

	assert.Contains(t, s.postern("check", s.URL(hookPath)), "Give the secret")
	s.expectNothingMore(app)

	assert.NotContains(t, s.postern("check", s.URL(hookPath), "--secret-env", string(mainSecret)), "FAIL")
	assert.Equal(t, "postern.check", app.next().Header.Get("Postern-Event-Type"))
	s.logged(match{"msg": "event received", "event_type": "postern.check", "outcome": "duplicate"})
	s.expectNothingMore(app)

	for command, failure := range map[string]string{
		"/unguarded": "a forged signature is refused",
		"/refusing":  "a forged signature is refused", // a 401 that is not Postern's
		"/exact":     "an unsigned request to /exact/ is refused",
		hookPath + " --secret-env " + string(thirdSecret): "a signed event is accepted",
	} {
		output := s.posternFails(strings.Fields("check " + s.URL(command))...)
		assert.Regexp(t, "FAIL +"+failure, output.Stdout, command)
	}
}
