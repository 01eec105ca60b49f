package verifier

import (
	"time"
)

func init() {
	Register(&Provider{
		Name: "revenuecat",
		// The signature comes first, so that it is renewed where a request has both.
		Schemes: append(
			schemes(withVariant("signed", timedItems("X-RevenueCat-Webhook-Signature", Seconds, 0))),
			authorization...),
		Fields: orderedBy(withSearchFields(
			signedID("event.id", "event.type"),
			JSON("event.transaction_id"),
			"event.app_user_id",
			"event.original_app_user_id",
			"event.original_transaction_id",
		), "event.original_app_user_id", "event.app_user_id"),
		RetryWindow: 3 * time.Hour,
		SampleType:  "TEST",
		Evidence:    OfficialDocs,
	})
}
