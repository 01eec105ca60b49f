package verifier

func init() {
	Register(&Provider{
		Name: "sendgrid",
		Schemes: []Scheme{
			{
				Headers:    []string{"X-Twilio-Email-Event-Webhook-Signature"},
				Encoding:   Base64,
				Time:       Header("X-Twilio-Email-Event-Webhook-Timestamp"),
				Message:    []Field{Timestamp, Body},
				Algorithm:  ECDSA,
				Key:        decodeDERKey,
				Perishable: true, // Symfony refuses a time that is over 300 s old
			},
		},
		// Inbound Parse is signed in the same way, and is a form with up to 30 MB of mail.
		Fields: Fields{
			Members:       WholeBody,
			ID:            JSON("sg_event_id"),
			IDPerType:     true,
			OptionalID:    true,
			Type:          JSON("event"),
			MemberRelated: jsonFields("sg_message_id"),
			MemberOrder:   JSON("sg_message_id"),
		},
		MaxBody: 64 << 20, RetryWindow: day, SampleBody: `[{}]`, SampleType: "delivered", Evidence: OfficialSDK,
	})
}
