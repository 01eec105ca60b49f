package verifier

import (
	"time"
)

func init() {
	Register(&Provider{
		Name:    "typeform",
		Schemes: schemes(bodyHMAC("Typeform-Signature", "sha256=", Base64)),
		Fields: orderedBy(withSearchFields(
			signedID("event_id", "event_type"),
			JSON("form_response.token"),
			"form_response.form_id",
		)),
		RetryWindow: 10 * time.Hour, SampleType: "form_response", Evidence: SecondHand,
	})
}
