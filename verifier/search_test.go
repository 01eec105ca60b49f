package verifier_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/verifier"
)

func TestOrderKeysAndIDsToSearchBy(t *testing.T) {
	for _, c := range []struct {
		provider, body, order, object string
		related                       []string
	}{
		{"stripe", `{"id":"evt_1","type":"payment_method.detached","data":{"object":{"id":"pm_1","customer":null},"previous_attributes":{"customer":"cus_1"}}}`,
			"cus_1", "pm_1", []string{"cus_1"}},
		{"shopify", `{"id":820982911946154508,"order_number":1234,"customer":{"id":7}}`, "820982911946154508", "820982911946154508", []string{"1234", "7"}},
		{"shopify", `{"id":2,"order_id":1}`, "1", "2", []string{"1"}},
		{"paddle", `{"data":{"id":"txn_1","customer_id":"ctm_1","subscription_id":"sub_1"}}`, "ctm_1", "txn_1", []string{"ctm_1", "sub_1"}},
		{"paddle", `{"data":{"id":"ctm_1"}}`, "ctm_1", "ctm_1", nil},
		{"gocardless", `{"events":[{"links":{"payment":"PM1"}},{"links":{"payment":"PM1","payout":"PO1"}}]}`, "PM1", "", []string{"PM1", "PO1"}},
		{"gocardless", `{"events":[{"links":{"payment":"PM1"}},{"links":{"payment":"PM2"}}]}`, "", "", []string{"PM1", "PM2"}},
		{"adyen", `{"notificationItems":[{"NotificationRequestItem":{"pspReference":"2","originalReference":"1"}}]}`, "1", "", []string{"2", "1"}},
		{"recurly", `<new_subscription_notification><account><account_code>a1</account_code></account><subscription><uuid>s1</uuid></subscription></new_subscription_notification>`,
			"a1", "s1", []string{"a1"}},
		{"github", `{"issue":{"id":1},"repository":{"full_name":"a/b"}}`, "1.issue", "1", []string{"a/b"}},
		{"woocommerce", `{"id":"` + strings.Repeat("x", 300) + `"}`, strings.Repeat("x", 300), "", nil},
	} {
		checker, _ := sampleOf(t, c.provider)
		envelope, err := checker.Envelope(post(c.body), verifier.Proof{})
		require.NoError(t, err, c.body)
		assert.Equal(t, c.order, envelope.OrderKey, c.body)
		assert.Equal(t, c.object, envelope.ObjectID, c.body)
		assert.Equal(t, c.related, envelope.Related, c.body)
	}
}

func TestOrderByReplacesABatchsOwnKey(t *testing.T) {
	for expected, orderBy := range map[string][]string{"PM1": nil, "": {}, "WB1": {"meta.webhook_id"}} {
		checker, err := verifier.New(lookup(t, "gocardless"), verifier.Options{Secrets: []verifier.Secret{{Value: "key"}}, OrderBy: orderBy})
		require.NoError(t, err)
		assert.Equal(t, expected, signed(t, checker, post(`{"events":[{"links":{"payment":"PM1"}}],"meta":{"webhook_id":"WB1"}}`)).OrderKey)
	}
}

func TestALargeBatchIsFoundByItsFirstHundredIDs(t *testing.T) {
	envelope := signed(t, verifierFor(t, "gocardless", "key"), post(`{"events":[`+series(250, ",", `{"links":{"payment":"PM%d"}}`)+`]}`))
	require.Len(t, envelope.Related, 100)
	assert.Equal(t, "PM99", envelope.Related[99])
}
