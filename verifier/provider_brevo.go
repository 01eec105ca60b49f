package verifier

func init() {
	Register(&Provider{
		Name:      "brevo",
		Schemes:   authorization,
		Settings:  []Setting{tokenHeader, tokenQuery},
		Configure: configureTokenLocation,
		Wrapping:  asArray,
		// The id is the webhook's and not the event's.
		Fields: Fields{
			Members:       WholeBody,
			Type:          JSON("event"),
			MemberRelated: jsonFields("message-id", "camp_id"),
			MemberOrder:   JSON("message-id", "messageId"),
		},
		SampleBody: `[{}]`,
		SampleType: "delivered",
		Evidence:   SecondHand,
	})
}
