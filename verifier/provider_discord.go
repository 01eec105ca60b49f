package verifier

import (
	"net/http"
)

// Discord asks for a Content-Type even with no body.
var discordNoContent = &Reply{Status: http.StatusNoContent, Header: http.Header{"Content-Type": {"application/json"}}}

// This serves both interactions and webhook events, whose types mean different things.
func init() {
	Register(&Provider{
		Name: "discord",
		Schemes: []Scheme{{
			Headers: []string{"X-Signature-Ed25519"}, Encoding: Hex, Time: Header("X-Signature-Timestamp"),
			Message: []Field{Timestamp, Body}, Algorithm: Ed25519, Key: Decoded(Hex),
		}},
		// A webhook event's body holds its time in microseconds.
		Fields: orderedBy(
			withSearchFields(
				Fields{
					Content: When(JSON("event.type"), Body),
					Type:    JSON("event.type", "type"),
				},
				JSON("event.data.id"),
				"event.data.user_id", "event.data.user.id", "member.user.id", "user.id", "guild_id",
			),
			"event.data.lobby_id", "event.data.channel_id", "event.data.id", "event.data.user.id",
		),
		Inspect: func(h *Handshake, envelope *Envelope) {
			if h.JSON("event.type") != "" {
				return
			}
			id := h.JSON("id")
			envelope.ID, envelope.Synchronous = id[:min(len(id), MaxIDLength)], true
			switch envelope.Type {
			case "0":
				envelope.Reply = discordNoContent
			case "1":
				envelope.Reply = newReply("application/json", `{"type":1}`)
			}
		},
		Acknowledgement: discordNoContent,
		SampleBody:      `{"type":1}`,
		SampleType:      "ENTITLEMENT_CREATE",
		Handshake:       "signed ping",
		Evidence:        OfficialSDK,
	})
}
