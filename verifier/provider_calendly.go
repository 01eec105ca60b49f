package verifier

func init() {
	Register(&Provider{
		Name:    "calendly",
		Schemes: schemes(timedItems("Calendly-Webhook-Signature", Seconds, 0)),
		Fields: orderedBy(withSearchFields(
			Fields{Content: When(JSON("created_at"), Body), Type: JSON("event")},
			JSON("payload.uri"),
			"payload.event",
		)),
		RetryWindow: day,
		SampleBody:  `{"created_at":"2026-01-01T00:00:00.000000Z"}`,
		SampleType:  "invitee.created",
		Evidence:    SecondHand,
	})
}
