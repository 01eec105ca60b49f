package verifier

func init() {
	Register(&Provider{
		Name: "tailscale",
		Schemes: schemes(
			timedItems("Tailscale-Webhook-Signature", Seconds, 0).With(func(s *Scheme) { s.Several = true }),
		),
		Fields: Fields{
			Members:       WholeBody,
			Type:          JSON("type"),
			MemberRelated: jsonFields("data.nodeID"),
			MemberOrder:   JSON("data.nodeID"),
		},
		RetryWindow: day,
		SampleBody:  `[{}]`,
		SampleType:  "test",
		Evidence:    OfficialDocs,
	})
}
