package verifier

func init() {
	Register(&Provider{
		Name: "klaviyo",
		Schemes: []Scheme{
			{
				Headers:    []string{"Klaviyo-Signature"},
				Encoding:   Hex,
				Time:       Header("Klaviyo-Timestamp"),
				TimeFormat: httpDate,
				Message:    []Field{Body, Timestamp},
				Algorithm:  hmacSHA256,
			},
		},
		Fields: Fields{
			Members: "data", ID: JSON("external_id"), Content: Member, Type: JSON("topic"),
			MemberRelated: jsonFields("payload.data.relationships.profile.data.id"),
			MemberOrder:   JSON("payload.data.relationships.profile.data.id"),
		},
		SampleType: "event:klaviyo.opened_email", Evidence: SecondHand,
	})
}
