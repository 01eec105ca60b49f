package verifier_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/verifier"
)

// typeHeaders names the header that holds the event type, for the providers whose order key reads it.
var typeHeaders = map[string]string{
	"contentful":  "X-Contentful-Topic",
	"forgejo":     "X-Forgejo-Event",
	"gitea":       "X-Gitea-Event",
	"github":      "X-GitHub-Event",
	"shopify":     "X-Shopify-Topic",
	"woocommerce": "X-WC-Webhook-Topic",
}

// parseEventFixture converts a JSON body, a form, or "<type header's value> <JSON body>" to a request.
func parseEventFixture(provider, fixture string) *verifier.Request {
	if fixture[0] == '{' || fixture[0] == '[' {
		return post(fixture)
	}
	eventType, body, hasType := strings.Cut(fixture, " ")
	if hasType {
		return post(body, typeHeaders[provider], eventType)
	}
	return postForm(fixture)
}

// Each paragraph of testdata/sequences.txt is a provider's name, and then events about the object whose ID
// is @. Events in one paragraph must share an order key that no other paragraph or object has.
func TestOnlyEventsOfOneSequenceShareAnOrderKey(t *testing.T) {
	table, err := os.ReadFile("testdata/sequences.txt")
	require.NoError(t, err)
	paragraphs := strings.TrimSpace(strings.ReplaceAll(string(table), "\r\n", "\n"))
	// sequenceByKey maps a provider and an order key to the sequence that produced it.
	sequenceByKey := map[[2]string]string{}
	for paragraph := range strings.SplitSeq(paragraphs, "\n\n") {
		provider, fixtures, _ := strings.Cut(paragraph, "\n\t")
		checker := newOrderedVerifier(t, provider)
		for _, objectID := range []string{"101", "102"} {
			sequence := strings.ReplaceAll(fixtures, "@", objectID)
			var keys []string
			for fixture := range strings.SplitSeq(sequence, "\n\t") {
				key := readEnvelope(t, checker, parseEventFixture(provider, fixture)).OrderKey
				assert.NotEmpty(t, key, "%s %s", provider, fixture)
				keys = append(keys, key)
				assert.Equal(t, keys[0], key, "%s %s", provider, fixture)
			}
			scopedKey := [2]string{provider, keys[0]}
			assert.Empty(t, sequenceByKey[scopedKey], "%s: collides with %s", provider, sequence)
			sequenceByKey[scopedKey] = sequence
		}
	}
}

func TestUnrelatedEventsHaveNoOrderKey(t *testing.T) {
	for provider, fixture := range map[string]string{
		"azure-event-grid": `[{"eventType":"order.created","subject":"orders"}]`,
		"github":           `watch {"repository":{"id":1},"installation":{"id":2}}`,
		"line":             `{"events":[{"source":{"userId":"1"}},{"source":{"userId":"2"}}]}`,
		"sentry":           `{"data":{"error":{"issue_id":"1"}}}`,
		"telegram":         `{"pre_checkout_query":{"from":{"id":1}}}`,
	} {
		envelope := readEnvelope(t, newOrderedVerifier(t, provider), parseEventFixture(provider, fixture))
		assert.Empty(t, envelope.OrderKey, provider)
	}
}

// Pending deliveries store a hash of these keys.
func TestOrderKeysOfPaymentsMatchStoredOnes(t *testing.T) {
	for provider, fixture := range map[string]string{
		"authorize-net": `{"payload":{"id":"1","entityName":"transaction"}}`,
		"bigcommerce":   `{"scope":"store/order/created","data":{"id":1}}`,
		"lemon-squeezy": `{"data":{"type":"orders","id":"9","attributes":{"customer_id":1}}}`,
		"mercado-pago":  `{"type":"payment","data":{"id":"1"}}`,
		"shopify":       `orders/paid {"id":1}`,
		"wise":          `{"data":{"resource":{"type":"transfer","id":1}}}`,
		"woocommerce":   `order.updated {"id":1}`,
	} {
		envelope := readEnvelope(t, newOrderedVerifier(t, provider), parseEventFixture(provider, fixture))
		assert.Equal(t, "1", envelope.OrderKey, provider)
	}
}

func TestShopifyNestedPayloadsHaveAnObject(t *testing.T) {
	for fixture, expected := range map[string]string{
		`orders/edited {"order_edit":{"id":9,"order_id":1}}`:                         "1",
		`app_subscriptions/update {"app_subscription":{"admin_graphql_api_id":"2"}}`: "2",
		`fulfillment_orders/cancelled {"fulfillment_order":{"id":"3"}}`:              "3",
	} {
		envelope := readEnvelope(t, newOrderedVerifier(t, "shopify"), parseEventFixture("shopify", fixture))
		assert.Equal(t, expected, envelope.ObjectID, fixture)
	}
}

func TestProvidersWithoutAnOrderKeyAreTheDocumentedOnes(t *testing.T) {
	var unordered []string
	for _, provider := range verifier.Providers() {
		if !provider.Fields.HasOrder() && !provider.AlwaysSynchronous {
			unordered = append(unordered, provider.Name)
		}
	}
	assert.Equal(t, []string{"aws-sns", "qstash", "tally"}, unordered)
}
