package verifier

import (
	"strings"
)

func init() {
	Register(&Provider{
		Name:    "paystack",
		Schemes: schemes(bodyHMAC("X-Paystack-Signature", "", Hex).With(func(s *Scheme) { s.Algorithm = hmacSHA512 })),
		Fields: withOrderKey(
			withSearchFields(
				noID(JSON("event")),
				JSON("data.reference", "data.subscription_code", "data.id"),
				"data.id", "data.customer.customer_code", "data.transfer_code", "data.transaction_reference",
			),
			JSON(
				"data.customer.customer_code", "data.reference", "data.subscription_code", "data.transaction_reference",
			),
			qualifyID(JSON("data.id"), selectSegment(JSON("event"), ".", 0)),
		),
		// At the transfer approval URL, a 200 approves the transfer. Its older requests have no event.
		Inspect: func(_ *Handshake, envelope *Envelope) {
			envelope.Synchronous = envelope.Type == "" || strings.HasSuffix(envelope.Type, ".approval-required")
		},
		SampleType: "charge.success", Evidence: SecondHand,
	})
}
