package verifier

func init() {
	Register(&Provider{
		Name:    "auth0",
		Schemes: authorization, Wrapping: asArray,
		Fields: Fields{
			Members: WholeBody, ID: JSON("log_id"), OptionalID: true, Content: Member, Type: JSON("data.type", "type"),
			MemberRelated: jsonFields("data.user_id"),
			MemberOrder:   JSON("data.user_id", "data.object.user_id"),
		},
		SampleBody: `[{}]`, SampleType: "s", Evidence: SecondHand,
	})
}
