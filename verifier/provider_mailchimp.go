package verifier

import (
	"net/http"
	"time"
)

func init() {
	Register(&Provider{
		Name:    "mailchimp",
		Schemes: schemes(timedItems("X-Mailchimp-Signature", Seconds, 0)),
		// A webhook that has no signing secret can only have one in its URL.
		Settings: []Setting{tokenQuery}, Configure: configureTokenLocation,
		Fields: Fields{
			Type:    Form("type"),
			Object:  Form("data[id]"),
			Related: []Field{Form("data[list_id]")},
			Order: qualifyID(
				First(Form("data[email]"), Form("data[old_email]"), Form("data[id]")),
				Form("data[list_id]"),
			),
		},
		Greet: newProbeResponder(http.MethodGet), RetryWindow: 2 * time.Hour,
		SampleBody: "type=&data%5Bid%5D=", SampleType: "subscribe", Handshake: "unsigned GET", Evidence: SecondHand,
	})
}
