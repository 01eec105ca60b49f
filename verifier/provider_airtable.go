package verifier

func init() {
	Register(&Provider{
		Name: "airtable",
		Schemes: schemes(
			bodyHMAC("X-Airtable-Content-MAC", "hmac-sha256=", Hex).With(func(s *Scheme) { s.Key = Decoded(Base64) }),
		),
		// A request only says that there is something to fetch.
		Fields:          orderedBy(withSearchFields(Fields{}, JSON("webhook.id"), "base.id")),
		Acknowledgement: emptyOK,
		RetryWindow:     day,
		Evidence:        SecondHand,
	})
}
