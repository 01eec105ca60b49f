package verifier

func init() {
	Register(&Provider{
		Name:    "microsoft-teams",
		Schemes: schemes(bodyHMAC("Authorization", "HMAC ", Base64).With(func(s *Scheme) { s.Key = Decoded(Base64) })),
		Fields: withSearchFields(
			Fields{ID: JSON("id"), Type: JSON("type")},
			Field{},
			"conversation.id",
			"from.aadObjectId",
		),
		// The answer is the chat message.
		AlwaysSynchronous: true,
		SampleType:        "message",
		Evidence:          OfficialDocs,
	})
}
