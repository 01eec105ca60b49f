package e2e

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-github/v94/github"
	"github.com/slack-go/slack"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func verifyWithSlack(d *delivery) error {
	checker, err := slack.NewSecretsVerifier(d.Header, mainSecret.value())
	if err != nil {
		return err
	}
	_, err = checker.Write(d.body)
	return errors.Join(err, checker.Ensure())
}

func verifyWithStandardWebhooks(d *delivery) error {
	checker, err := standardwebhooks.NewWebhook(standardSecret)
	if err != nil {
		return err
	}
	return checker.Verify(d.body, d.Header)
}

func verifyWithGitHub(d *delivery) error {
	return github.ValidateSignature(d.Header.Get(github.SHA256SignatureHeader), d.body, []byte(mainSecret.value()))
}

// The libraries' clocks cannot be set, so each request was signed long ago
// instead, and is let in by a wide tolerance.
func TestDelayedDeliveriesPassTheProvidersLibraries(t *testing.T) {
	t.Parallel()
	longAgo := time.Now().Add(-time.Hour)
	for _, c := range []struct {
		provider, secret string
		timed            bool
		request          request
		verify           func(*delivery) error
	}{
		{
			"stripe", mainSecret.value(), true, newEvent("evt_1").request().signedAt(longAgo, mainSecret),
			func(d *delivery) error { return d.verify(mainSecret.value()) },
		},
		{"standard-webhooks", standardSecret, true, fromStandardWebhooks("msg_1", `{"type":"a.b"}`, longAgo), verifyWithStandardWebhooks},
		{"slack", mainSecret.value(), true, fromSlack(postJSON(`{"type":"event_callback","event_id":"Ev1"}`), longAgo), verifyWithSlack},
		{"github", mainSecret.value(), false, fromGitHub("delivery-1", `{"ref":"main"}`), verifyWithGitHub},
	} {
		t.Run(c.provider, func(t *testing.T) {
			t.Parallel()
			options := []string{"delay 100ms"}
			if c.timed {
				options = append(options, "tolerance 2h")
				sent := &delivery{Request: &http.Request{Header: c.request.header}, body: c.request.body}
				require.Error(t, c.verify(sent), "the original signature must be too old for the library")
			}
			s, app := startProviderWith(t, c.provider, c.secret, options...)

			s.expect(accepted, c.request)

			assert.NoError(t, c.verify(app.expectBody(c.request)))
		})
	}
}

func TestLargestGitHubBodyPasses(t *testing.T) {
	t.Parallel()
	const size, frame = 25 << 20, `{"padding":""}`
	s, app := startProvider(t, "github")

	s.expect(accepted, fromGitHub("delivery-1", `{"padding":"`+strings.Repeat("x", size-len(frame))+`"}`))

	d := app.next()
	assert.Equal(t, size, int(d.ContentLength))
	assert.NoError(t, verifyWithGitHub(d))
}
