package verifier

func init() {
	Register(&Provider{
		Name:    "slack",
		Schemes: schemes(newSlackV0Scheme("X-Slack-Signature", "X-Slack-Request-Timestamp", DefaultTolerance)),
		Fields: withOrderKey(
			withSearchFields(
				Fields{ID: JSON("event_id"), IDPerType: true, Type: JSON("event.type", "type")},
				Field{},
				"event.ts", "event.channel", "event.user", "team_id",
			),
			JSON("event.channel", "event.channel.id", "event.item.channel", "event.channel_id"),
			JSON("event.assistant_thread.channel_id", "event.user", "event.user.id"),
		),
		Wrapping: inPayloadField,
		Greet: func(h *Handshake) *Reply {
			if h.IsForm() && h.Form().Get("ssl_check") == "1" {
				return emptyOK
			}
			return nil
		},
		Inspect: func(h *Handshake, envelope *Envelope) {
			// Commands and interactions are forms. The body is signed and its Content-Type is not.
			envelope.Synchronous = hasPayloadField(h.View) || !h.IsJSON()
			if envelope.Type == "url_verification" {
				envelope.Reply = newJSONReply("challenge", h.JSON("challenge"))
			}
		},
		RetryWindow: day,
		SampleBody:  `{"type":"event_callback"}`,
		SampleType:  "app_mention",
		Handshake:   "signed echo",
		Evidence:    OfficialSDK,
	})
}
