package verifier

import (
	"strings"
)

func init() {
	Register(&Provider{
		Name:    "adyen-platform",
		Schemes: schemes(bodyHMAC("HmacSignature", "", Base64).With(func(s *Scheme) { s.Key = Decoded(Hex) })),
		Fields: orderedBy(
			withSearchFields(
				noID(JSON("type")),
				JSON("data.id", "data.accountHolder.id", "data.balanceAccount.id", "data.paymentInstrument.id"),
				"data.accountHolder.id",
				"data.balanceAccount.id",
				"data.reference",
			),
		),
		// A relayed authorisation or authentication needs the app's decision. Only they may lack a type.
		Inspect: func(_ *Handshake, envelope *Envelope) {
			envelope.Synchronous = envelope.Type == "" || strings.HasSuffix(envelope.Type, ".relayed")
		},
		Acknowledgement: adyenAccepted,
		RetryWindow:     30 * day,
		SampleType:      "balancePlatform.transfer.created",
		Evidence:        OfficialSDK,
	})
}
