package verifier

var twitchMessageID = Header("Twitch-Eventsub-Message-Id")

func init() {
	Register(&Provider{
		Name: "twitch",
		Schemes: []Scheme{{
			Headers: []string{"Twitch-Eventsub-Message-Signature"}, Prefix: "sha256=", Encoding: Hex,
			Time: Header("Twitch-Eventsub-Message-Timestamp"), TimeFormat: RFC3339,
			Message: []Field{twitchMessageID, Timestamp, Body}, Algorithm: hmacSHA256,
		}},
		Fields: withOrderKey(
			withSearchFields(
				Fields{ID: twitchMessageID, Type: JSON("subscription.type")},
				JSON("event.id"),
				"event.user_id", "event.broadcaster_user_id", "subscription.id",
			),
			// Only stream.online has an ID, and stream.offline must follow it.
			When(
				requirePrefix(JSON("subscription.type"), "stream."),
				qualifyByKind("stream", "event.broadcaster_user_id"),
			),
			qualifyByKind("object", "event.id"),
			qualifyID(JSON("event.broadcaster_user_id"), JSON("event.user_id")),
		),
		Inspect: func(h *Handshake, envelope *Envelope) {
			// The header is not signed, but the challenge is.
			if h.Header.Get("Twitch-Eventsub-Message-Type") == "webhook_callback_verification" &&
				h.JSON("challenge") != "" {
				envelope.Reply = newTextReply(h.JSON("challenge"))
			}
		},
		SampleType: "channel.follow", Handshake: "signed echo", Evidence: OfficialDocs,
	})
}
