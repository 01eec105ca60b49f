package verifier

import (
	"time"
)

func init() {
	Register(&Provider{
		Name:    "mollie",
		Schemes: schemes(bodyHMAC("X-Mollie-Signature", "sha256=", Hex)),
		Fields: orderedBy(
			withSearchFields(
				signedID("id", "type"),
				JSON("entityId"),
				"_embedded.entity.customerId",
				"_embedded.entity.paymentId",
			),
		),
		RetryWindow: 26 * time.Hour,
		SampleType:  "payment-link.paid",
		Evidence:    OfficialSDK,
	})
}
