package verifier

import (
	"time"
)

func init() {
	Register(&Provider{
		Name:    "checkout-com",
		Schemes: schemes(bodyHMAC("Cko-Signature", "", Hex)),
		Fields: orderedBy(
			withSearchFields(
				signedID("id", "type"),
				JSON("data.id"),
				"data.payment_id",
				"data.action_id",
				"data.reference",
				"data.customer.id",
			),
			"data.payment_id",
		),
		RetryWindow: 30 * time.Hour,
		SampleType:  "payment_approved",
		Evidence:    OfficialDocs,
	})
}
