package verifier

func init() {
	Register(&Provider{
		Name:    "vercel",
		Schemes: schemes(hubSHA1.With(func(s *Scheme) { s.Headers, s.Prefix = []string{"X-Vercel-Signature"}, "" })),
		Fields: orderedBy(withSearchFields(
			signedID("id", "type"),
			JSON("payload.deployment.id", "payload.project.id"),
			"payload.project.id",
		), "payload.invoiceId"),
		RetryWindow: day, SampleType: "deployment.succeeded", Evidence: SecondHand,
	})
}
