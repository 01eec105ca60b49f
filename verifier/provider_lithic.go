package verifier

import (
	"strings"
)

func init() {
	Register(&Provider{
		Name:    "lithic",
		Schemes: schemes(standardV1),
		Fields: orderedBy(withSearchFields(noID(JSON("event_type")), JSON("token", "card_token"),
			"card_token", "account_token", "transaction_token", "financial_account_token")),
		// Lithic acts on the answer to a request for an authorisation, or for another decision.
		Inspect: func(_ *Handshake, envelope *Envelope) {
			envelope.Synchronous = envelope.Type == "" || strings.HasSuffix(envelope.Type, "approval_request")
		},
		RetryWindow: 5 * day, SampleType: "card.created", Evidence: OfficialSDK,
	})
}
