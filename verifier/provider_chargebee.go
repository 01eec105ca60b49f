package verifier

func init() {
	Register(&Provider{
		Name:    "chargebee",
		Schemes: schemes(basicCredentials),
		Fields: orderedBy(
			withSearchFields(
				signedID("id", "event_type"),
				JSON("content.transaction.id", "content.invoice.id", "content.subscription.id", "content.customer.id"),
				"content.customer.id",
				"content.subscription.id",
				"content.invoice.id",
				"content.invoice.customer_id",
				"content.credit_note.id",
			),
			"content.customer.id",
			"content.invoice.customer_id",
			"content.transaction.customer_id",
		),
		RetryWindow: 4 * day,
		SampleType:  "payment_succeeded",
		Evidence:    OfficialDocs,
	})
}
