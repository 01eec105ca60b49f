package verifier

func init() {
	Register(&Provider{
		Name:        "tiktok",
		Schemes:     schemes(timedItems("TikTok-Signature", Seconds, 0).With(func(s *Scheme) { s.Prefix = "s=" })),
		Fields:      orderedBy(withSearchFields(noID(JSON("event")), JSON("user_openid"))),
		RetryWindow: 3 * day, SampleType: "authorization.removed", Evidence: SecondHand,
	})
}
