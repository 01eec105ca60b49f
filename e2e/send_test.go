package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v87/webhook"
)

func TestSendSignsASampleThatStripeGoReads(t *testing.T) {
	t.Parallel()
	app, s := startApp(t), newServer(t)
	s.Env = append(s.Env, "STRIPE_WEBHOOK_SECRET="+mainSecret.value())

	// Straight to the app, so that the signature checked is the command's own.
	s.postern("send", "http://"+app.addr+hookPath, "--id", "evt_sample", "--type", "invoice.paid")

	d := app.next()
	sample, err := webhook.ConstructEventWithOptions(d.body, d.Header.Get(signatureHeader), mainSecret.value(),
		webhook.ConstructEventOptions{IgnoreAPIVersionMismatch: true})
	require.NoError(t, err)
	assert.Equal(t, "evt_sample", sample.ID)
	assert.EqualValues(t, "invoice.paid", sample.Type)
}

func TestSendPostsAFileAsItIs(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)
	e, dir := newEvent("evt_1"), t.TempDir()

	s.postern("send", s.URL(hookPath),
		"--file", writeFile(t, dir, "event.json", string(e.body())),
		"--secret-file", writeFile(t, dir, "secret", mainSecret.value()+"\n"))

	app.expect(e)
}

func TestSendMakesANewEventEachRun(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t)

	for range 2 {
		assert.Contains(t, s.postern("send", s.URL(hookPath), "--secret-env", string(mainSecret)), "accepted")
	}

	first, second := app.next(), app.next()
	assert.NotEqual(t, first.id, second.id)
}

func TestSendRepeatsAndReportsAsJSON(t *testing.T) {
	t.Parallel()
	s, _ := startQueue(t)

	output := s.postern("send", s.URL(hookPath), "--secret-env", string(mainSecret), "--repeat", "3", "--json")

	for decoder := json.NewDecoder(strings.NewReader(output)); decoder.More(); {
		require.NoError(t, decoder.Decode(new(json.RawMessage)), output)
	}
	assert.Equal(t, 1, strings.Count(output, "accepted"), output)
	assert.Equal(t, 2, strings.Count(output, "duplicate"), output)
}

func TestSendFailsWhenRefused(t *testing.T) {
	t.Parallel()
	s, _ := startQueue(t)

	_, err := s.Postern(newTimeoutContext(t), "send", s.URL(hookPath), "--secret-env", string(otherSecret))

	require.ErrorContains(t, err, "signature_mismatch")
	assert.NotContains(t, err.Error(), secretMark)
}
