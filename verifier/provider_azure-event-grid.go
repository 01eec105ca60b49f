package verifier

import (
	"net/http"
)

// eventGridSMSParties narrows the key of an SMS event, whose subject is the account's own phone number.
var eventGridSMSParties = When(
	requirePrefix(JSON("eventType", "type"), "Microsoft.Communication.SMS"),
	joinDotted(JSON("data.from", "data.From"), JSON("data.to", "data.To")),
)

// eventGridResource is set only for Azure's own events. A custom topic may give every event the same subject.
var eventGridResource = When(
	requirePrefix(JSON("eventType", "type"), "Microsoft."),
	qualifyID(JSON("subject"), JSON("topic", "source"), eventGridSMSParties),
)

func init() {
	Register(&Provider{
		Name:      "azure-event-grid",
		Schemes:   authorization,
		Settings:  []Setting{tokenHeader, tokenQuery},
		Configure: configureTokenLocation,
		Wrapping:  asArray,
		// Publishers choose the IDs, and two may choose the same.
		Fields: Fields{
			Members:       WholeBody,
			ID:            JSON("id"),
			Content:       Member,
			Type:          JSON("eventType", "type"),
			MemberRelated: jsonFields("subject"),
			MemberOrder:   eventGridResource,
		},
		// CloudEvents ask leave by OPTIONS.
		Greet: newEchoResponder(http.MethodOptions, Header("WebHook-Request-Origin"), func(origin string) *Reply {
			reply := echoAsHeader("WebHook-Allowed-Origin")(origin)
			reply.Header.Set("WebHook-Allowed-Rate", "*")
			reply.Header.Set("Allow", http.MethodPost)
			return reply
		}),
		// Event Grid's own schema asks by an event, which carries the token like any other.
		Inspect: func(h *Handshake, envelope *Envelope) {
			if h.Header.Get("Aeg-Event-Type") == "SubscriptionValidation" {
				envelope.Reply = newJSONReply("validationResponse", h.JSON("0.data.validationCode"))
			}
		},
		RetryWindow: day,
		SampleBody:  `[{}]`,
		SampleType:  "Microsoft.Storage.BlobCreated",
		Handshake:   "echo, or OPTIONS",
		Evidence:    SecondHand,
	})
}
