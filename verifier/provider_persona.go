package verifier

func init() {
	Register(&Provider{
		Name:    "persona",
		Schemes: schemes(timedItems("Persona-Signature", Seconds, 0).With(func(s *Scheme) { s.SetSeparator = " " })),
		Fields: orderedBy(withSearchFields(
			nonUniqueID(JSON("data.id"), JSON("data.attributes.name")),
			JSON("data.attributes.payload.data.id"),
			"data.attributes.payload.data.attributes.reference-id",
			"data.attributes.payload.data.relationships.account.data.id",
		)),
		RetryWindow: 2 * day, SampleType: "inquiry.completed", Evidence: SecondHand,
	})
}
