package verifier

func init() {
	Register(&Provider{
		Name: "telnyx",
		Schemes: []Scheme{
			{
				Headers:    []string{"Telnyx-Signature-Ed25519"},
				Encoding:   Base64,
				Time:       Header("Telnyx-Timestamp"),
				Perishable: true,
				Message:    []Field{Timestamp, Literal("|"), Body},
				Algorithm:  Ed25519,
				Key:        Decoded(Base64),
			},
		},
		Fields: orderedBy(
			withSearchFields(
				signedID("data.id", "data.event_type"),
				JSON("data.payload.id", "data.payload.call_control_id"),
				"data.payload.call_session_id",
			),
			"data.payload.call_session_id", "data.payload.conference_id",
		),
		// TeXML requests are forms, and an assistant asks for its variables.
		Inspect: func(_ *Handshake, envelope *Envelope) {
			envelope.Synchronous = envelope.Type == "" || envelope.Type == "assistant.initialization"
		},
		SampleType: "message.received", Evidence: OfficialSDK,
	})
}
