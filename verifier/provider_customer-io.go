package verifier

func init() {
	Register(&Provider{
		Name: "customer-io",
		Schemes: schemes(
			newSlackV0Scheme("X-CIO-Signature", "X-CIO-Timestamp", 0).With(func(s *Scheme) { s.Prefix = "" }),
		),
		Fields: orderedBy(
			withSearchFields(
				Fields{
					ID:        JSON("event_id"),
					IDPerType: true,
					Type:      joinDotted(JSON("object_type"), JSON("metric")),
				},
				JSON("data.delivery_id"),
				"data.customer_id", "data.identifiers.cio_id",
			),
			"data.delivery_id", "data.customer_id",
		),
		RetryWindow: 7 * day,
		SampleBody:  `{"metric":"delivered"}`,
		SampleType:  "email",
		Evidence:    SecondHand,
	})
}
