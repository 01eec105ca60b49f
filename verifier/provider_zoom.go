package verifier

import (
	"time"
)

func init() {
	Register(&Provider{
		Name: "zoom",
		// Zoom does not promise to sign its retries again, so the window covers their 85 minutes.
		Schemes: schemes(newSlackV0Scheme("X-Zm-Signature", "X-Zm-Request-Timestamp", 2*time.Hour)),
		// Each event's body holds its time in milliseconds.
		Fields: withOrderKey(
			withSearchFields(
				Fields{Content: Body, Type: JSON("event")},
				JSON("payload.object.id"),
				"payload.object.uuid", "payload.account_id",
			),
			JSON("payload.object.call_id", "payload.object.engagement_id", "payload.object.id"),
		),
		// Unverified, this would sign any text for anyone.
		Inspect: func(h *Handshake, envelope *Envelope) {
			if envelope.Type == "endpoint.url_validation" {
				token := h.JSON("payload.plainToken")
				envelope.Reply = newJSONReply("plainToken", token, "encryptedToken", Hex.Encode(h.MACs(token)[0]))
			}
		},
		RetryWindow: 2 * time.Hour,
		SampleType:  "meeting.started",
		Handshake:   "signed keyed reply",
		Evidence:    OfficialSDK,
	})
}
