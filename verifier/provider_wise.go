package verifier

import (
	"slices"
)

const subscriptionsSetting = "subscriptions"

var wiseSubscription = JSON("subscription_id")

// The secret is Wise's public key, which signs for every customer, so only the list keeps others out.
func init() {
	Register(&Provider{
		Name: "wise",
		Settings: []Setting{
			{
				Name:     subscriptionsSetting,
				Help:     "the IDs of your webhook subscriptions",
				Required: true,
				Several:  true,
				Lists:    wiseSubscription,
			},
		},
		Schemes: schemes(
			bodyHMAC("X-Signature-SHA256", "", Base64).With(func(s *Scheme) {
				s.Algorithm, s.Key = rsaSHA256, decodeDERKey
			}),
		),
		Fields: withOrderKey(
			withSearchFields(
				nonUniqueID(Header("X-Delivery-Id"), JSON("event_type")),
				JSON("data.resource.id", "data.transfer_id"),
				"data.resource.profile_id", "data.transfer_reference",
			),
			qualifyID(
				JSON("data.resource.id", "data.transfer_id"),
				omitValues(JSON("data.resource.type"), "transfer"),
			),
		),
		// Wise tests a URL before the subscription has an ID to list.
		Greet: func(h *Handshake) *Reply {
			if h.Header.Get("X-Test-Notification") == "true" &&
				!slices.Contains(h.Setting(subscriptionsSetting), wiseSubscription.Text(h.View)) {
				return emptyOK
			}
			return nil
		},
		RetryWindow: 14 * day,
		SampleType:  "transfers#state-change",
		Handshake:   "test notification",
		Evidence:    OfficialDocs,
	})
}
