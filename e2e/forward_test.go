package e2e

import (
	"strings"
	"testing"

	"github.com/google/go-github/v94/github"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/harness"
)

func TestForwardSendsCopiesUnderTheLocalSecret(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	laptop, past, live, unwanted := startApp(
		t,
	), newEvent(
		"evt_past",
	), newEvent(
		"evt_live",
	), newEvent(
		"evt_other",
	).ofType(
		"invoice.paid",
	)
	address := "http://" + strings.TrimPrefix(laptop.target(), "to ")
	s.accept(past)
	app.expect(past)

	output := new(harness.Log)
	process, err := s.StartPostern(
		t.Context(),
		output,
		"forward",
		address,
		"--type",
		"charge.*",
		"--secret-env",
		string(otherSecret),
	)
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	require.Contains(t, nthLine(t, output, 1).Text, "Forwarding")
	s.reload(endpoint(app.target(), "concurrency 1"))
	s.accept(unwanted)
	s.expect(accepted, live.request().withHeader("X-Note", "kept").withHeader("Authorization", "Basic cHJpdmF0ZQ=="))

	copied := laptop.expectSignedBy(otherSecret, live)
	assert.Equal(t, hookPath, copied.URL.Path)
	assert.Equal(t, "kept", copied.Header.Get("X-Note"))
	assert.Empty(t, copied.Header.Get("Authorization"))
	require.Error(t, copied.verify(mainSecret.value()))
	assert.Contains(t, nthLine(t, output, 2).Text, "evt_live  charge.succeeded  200")

	s.postern("forward", address+"/elsewhere", "--since", "1h", "--secret-env", string(otherSecret))
	for _, e := range []event{past, unwanted, live} {
		assert.Equal(t, "/elsewhere", laptop.expectSignedBy(otherSecret, e).URL.Path)
	}
	assert.Empty(t, laptop.arrivals)
	s.awaitDelivered(live)
	assert.Equal(t, 1, s.show(live).Attempts)
	assert.Contains(t, s.posternFails("forward", address, past.id).Stderr, "STRIPE_WEBHOOK_SECRET")
}

func TestExportedGitHubEventKeepsItsTypeAndID(t *testing.T) {
	t.Parallel()
	const body = "{\"action\":\"opened\"}\r\n"
	s, _ := startProvider(t, "github")
	laptop := startApp(t)
	address := "http://" + strings.TrimPrefix(laptop.target(), "to ") + "/hook"
	s.expect(
		accepted,
		fromGitHub(
			"guid-1",
			body,
		).withHeader(
			"X-GitHub-Event",
			"issues",
		).withHeader(
			"Cookie",
			"session=private",
		).at(
			hookPath+"?shop=1&access_token=private",
		),
	)

	exported := s.postern("export", "guid-1")
	assert.Contains(t, exported, "POST "+hookPath+"?shop=1&access_token=REDACTED HTTP/1.1\r\n")
	assert.NotContains(t, exported, "private")
	file := writeFile(t, t.TempDir(), "event.http", exported)
	assert.Contains(
		t,
		s.posternFails("verify", file, "--secret-env", string(mainSecret)).Stdout,
		"no provider signature",
	)

	for _, command := range [][]string{{"send", address, "--file", file}, {"forward", address, "guid-1"}} {
		s.postern(append(command, "--secret-env", string(otherSecret))...)
		got := laptop.next()
		assert.Equal(t, body, string(got.body)) //nolint:testifylint // the bytes must be exact
		assert.Equal(
			t,
			[2]string{"issues", "guid-1"},
			[2]string{github.WebHookType(got.Request), github.DeliveryID(got.Request)},
		)
		assert.NoError(
			t,
			github.ValidateSignature(
				got.Header.Get(github.SHA256SignatureHeader),
				got.body,
				[]byte(otherSecret.value()),
			),
		)
	}
}

func TestCheckBlamesAWrongSecret(t *testing.T) {
	t.Parallel()
	s, _ := startQueue(t)
	assert.Contains(
		t,
		s.posternFails("check", s.URL(hookPath), "--secret-env", string(otherSecret)).Stderr,
		"the secret that you gave is not the endpoint's",
	)
}
