package verifier

func init() {
	Register(&Provider{
		Name:    "squarespace",
		Schemes: schemes(bodyHMAC("Squarespace-Signature", "", Hex).With(func(s *Scheme) { s.Key = Decoded(Hex) })),
		Fields: orderedBy(
			withSearchFields(nonUniqueID(JSON("id"), JSON("topic")), JSON("data.orderId"), "websiteId"),
		),
		RetryWindow: 2 * day,
		SampleType:  "order.create",
		Evidence:    OfficialDocs,
	})
}
