package verifier

func init() {
	Register(&Provider{
		Name: "cloudflare-stream",
		// The secret looks like hex, and is used as text.
		Schemes: schemes(
			timedItems("Webhook-Signature", Seconds, DefaultTolerance).With(func(s *Scheme) {
				s.Time, s.Prefix = Item("time="), "sig1="
			}),
		),
		Fields:     orderedBy(withSearchFields(noID(JSON("status.state")), JSON("uid"), "liveInput")),
		SampleType: "ready",
		Evidence:   OfficialDocs,
	})
}
