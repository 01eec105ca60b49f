package verifier

import (
	"time"
)

func init() {
	Register(&Provider{
		Name: "flutterwave",
		Schemes: schemes(
			bodyHMAC("Flutterwave-Signature", "", Base64),
			// In v3, an id is the transaction's.
			newTokenFallback("Verif-Hash", "Flutterwave-Signature").With(func(s *Scheme) { s.ID = Literal("") }),
		),
		Fields: withOrderKey(
			withSearchFields(
				nonUniqueID(JSON("webhook_id", "id"), JSON("type", "event")),
				JSON("data.id"),
				"data.reference", "data.tx_ref", "data.flw_ref", "data.customer.id",
			),
			JSON("data.customer.id"),
			qualifyID(JSON("data.id"), selectSegment(JSON("type", "event"), ".", 0)),
		),
		RetryWindow: 2 * time.Hour, SampleType: "charge.completed", Evidence: SecondHand,
	})
}
