package verifier

import (
	"errors"
	"regexp"
	"strings"
	"unicode"
)

// stripeDecisions are the types for which Stripe acts on the app's answer.
var stripeDecisions = regexp.MustCompile(`^(v1\.)?(issuing_authorization\.request|issuing_authentication\.decision|` +
	`delegated_checkout\.(finalize|customize)_checkout|delegated_commerce\.product_price_availability)$`)

func init() {
	Register(&Provider{
		Name: "stripe",
		// Only v1 counts: v0 is a dummy that Stripe adds to test events.
		Schemes: schemes(
			timedItems("Stripe-Signature", Seconds, DefaultTolerance).With(func(s *Scheme) {
				s.Several, s.Key = true, stripeKey
			}),
		),
		// Thin events have related_object and context where snapshots have data.object and account.
		// A detached payment method has its customer only among its previous attributes.
		Fields: Fields{
			ID:       JSON("id"),
			Type:     JSON("type"),
			Required: true,
			Created:  JSON("created"),
			Live:     JSON("livemode"),
			Object:   JSON("data.object.id"),
			Related: jsonFields("related_object.id",
				"data.object.customer", "data.object.customer.id", "data.previous_attributes.customer",
				"data.object.payment_intent", "data.object.payment_intent.id",
				"data.object.subscription", "data.object.parent.subscription_details.subscription",
				"data.object.invoice", "data.object.charge", "data.object.latest_charge", "account"),
			Order: JSON("data.object.customer", "data.object.customer.id", "data.previous_attributes.customer",
				"data.object.id", "related_object.id"),
			Account: jsonFields("account", "context", "livemode"),
			Version: jsonFields("api_version"),
			// In old API versions, request is the ID itself.
			Cause:    JSON("request.id", "request"),
			Snapshot: RawJSON("data"),
		},
		Inspect: func(_ *Handshake, envelope *Envelope) {
			envelope.Synchronous = stripeDecisions.MatchString(envelope.Type)
		},
		Awaited:     []string{"checkout.session.completed"},
		OwnSecret:   true,
		RetryWindow: 3 * day,
		Addresses: &Addresses{
			URL:    "https://stripe.com/files/ips/ips_webhooks.json",
			Member: "WEBHOOKS",
			Bundled: []string{
				"3.18.12.63", "3.69.109.8", "3.120.168.93", "3.130.192.231", "13.235.14.237",
				"13.235.122.149", "18.211.135.69", "35.154.171.200", "35.157.207.129", "52.15.183.38",
				"54.88.130.119", "54.88.130.237", "54.187.174.169", "54.187.205.235", "54.187.216.72",
			},
		},
		SampleType: "payment_intent.succeeded",
		SampleBody: stripeSample,
		Evidence:   OfficialSDK,
	})
}

const stripeSample = `{
  "id": "",
  "object": "event",
  "api_version": "2025-09-30.clover",
  "created": 0,
  "data": {
    "object": {
      "id": "",
      "object": "payment_intent",
      "amount": 2000,
      "currency": "usd",
      "customer": "cus_postern_sample",
      "status": "succeeded"
    }
  },
  "livemode": false,
  "pending_webhooks": 1,
  "request": {
    "id": null,
    "idempotency_key": null
  },
  "type": ""
}`

// stripeKey requires the prefix, which also detects a label that was parsed as
// the secret because a variable was unset.
func stripeKey(secret string) ([]byte, error) {
	const fix = "use the endpoint's signing secret, which begins with whsec_"
	switch kind, rest, _ := strings.Cut(secret, "_"); {
	case kind == "sk" || kind == "rk" || kind == "pk":
		return nil, errors.New("this is a Stripe API key; " + fix)
	case kind != "whsec" || rest == "":
		return nil, errors.New("this is not a Stripe signing secret; " + fix + ", with no quotes around it")
	case strings.ContainsFunc(rest, unicode.IsSpace):
		return nil, errors.New("the secret has a space inside it; " + fix)
	}
	return []byte(secret), nil
}
