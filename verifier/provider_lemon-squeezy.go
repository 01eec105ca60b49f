package verifier

func init() {
	Register(&Provider{
		Name:    "lemon-squeezy",
		Schemes: schemes(bodyHMAC("X-Signature", "", Hex)),
		// Whether meta.webhook_id is the event's or the subscription's is not documented.
		Fields: withOrderKey(
			withSearchFields(
				noID(JSON("meta.event_name")),
				JSON("data.id"),
				"data.attributes.customer_id", "data.attributes.order_id", "data.attributes.subscription_id",
			),
			JSON("data.attributes.customer_id"),
			qualifyID(JSON("data.id"), omitValues(JSON("data.type"), "customers")),
		),
		SampleType: "order_created", Evidence: OfficialDocs,
	})
}
