package verifier_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/caddy-postern/postern/verifier"
)

// uniqueIDProviders identify an event by its ID alone: Standard Webhooks senders and Twitch sign an ID for
// each message, and the others' backfills must match the keys that stores already hold.
var uniqueIDProviders = []string{
	"anthropic", "bigcommerce", "clerk", "gemini", "lithic", "openai", "polar", "replicate", "resend", "svix",
	"standard-webhooks", "standard-webhooks-v1a", "standard-webhooks-v2a", "twitch",
	"gocardless", "paddle", "stripe",
}

func TestEventsWithOneIDAndDifferentTypesAreDistinct(t *testing.T) {
	for _, provider := range verifier.Providers() {
		if !provider.KnowsCopies() || !provider.Fields.HasType() || slices.Contains(uniqueIDProviders, provider.Name) {
			continue
		}
		t.Run(provider.Name, func(t *testing.T) {
			checker := newOrderedVerifier(t, provider.Name)
			readKeys := func(eventType string) []string {
				sample := provider.Sample(verifier.SampleEvent{ID: "1", Type: eventType})
				if provider.Name == "telegram" {
					// Its type is a member's name, which Sample cannot set.
					sample = post(`{"update_id":1,"` + eventType + `":{}}`)
				}
				return readEnvelope(t, checker, sample).Keys
			}

			created, repeated, deleted := readKeys("created"), readKeys("created"), readKeys("deleted")

			assert.Equal(t, created, repeated)
			assert.NotEqual(t, created, deleted)
		})
	}
}

// The expected values are the keys that released stores contain.
func TestStoredDuplicateKeysStillMatch(t *testing.T) {
	githubForm := newPayloadForm(`{"ref":"main"}`)
	githubForm.Header.Set("X-GitHub-Delivery", "1")
	githubForm.Header.Set("X-GitHub-Event", "push")
	giteaForm := newPayloadForm(`{"ref":"main"}`)
	giteaForm.Header.Set("X-Gitea-Delivery", "1")
	giteaForm.Header.Set("X-Gitea-Event", "push")
	for _, c := range []struct {
		provider         string
		request          *verifier.Request
		keys, formerKeys []string
	}{
		{"github", githubForm, []string{`1094d8d19007a6d6e874ff32a5476b5c"push"1`}, nil},
		{"gitea", giteaForm, []string{`a934b65d9e929e7a924f901e05035152"push"1`}, nil},
		{"stripe", post(`{"id":"1","type":"a"}`), []string{"1"}, nil},
		{"paddle", post(`{"event_id":"1","event_type":"a"}`), []string{"1"}, nil},
		{"paypal", post(`{"id":"1","event_type":"a"}`), []string{`"a"1`}, []string{"1"}},
		{"square", post(`{"event_id":"1","type":"a"}`), []string{`"a"1`}, []string{"1"}},
		{"okta", post(`{"data":{"events":[{"uuid":"1","eventType":"a"}]}}`), []string{`"a"1`}, []string{"1"}},
	} {
		envelope := readEnvelope(t, newOrderedVerifier(t, c.provider), c.request)
		assert.Equal(t, c.keys, envelope.Keys, c.provider)
		assert.Equal(t, c.formerKeys, envelope.FormerKeys, c.provider)
	}
}
