package verifier

import (
	"net/http"
	"time"
)

func init() {
	Register(&Provider{
		Name:    "nylas",
		Schemes: schemes(bodyHMAC("X-Nylas-Signature", "", Hex)),
		Fields: withOrderKey(
			withSearchFields(
				signedID("id", "type"),
				JSON("data.object.id"),
				"data.object.grant_id", "data.object.thread_id",
			),
			qualifyID(
				JSON("data.object.id", "data.object.message_id", "data.object.booking_id"),
				JSON("data.object.grant_id"),
			),
			JSON("data.object.grant_id"),
		),
		Greet:       newEchoResponder(http.MethodGet, Query("challenge"), newTextReply),
		RetryWindow: time.Hour, SampleType: "message.created", Handshake: "GET echo", Evidence: SecondHand,
	})
}
