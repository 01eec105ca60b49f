package verifier

func init() {
	Register(&Provider{
		Name:    "modern-treasury",
		Schemes: schemes(bodyHMAC("X-Signature", "", Hex)),
		Fields: orderedBy(
			withSearchFields(
				unsignedID(Header("X-Webhook-ID"), joinDotted(Header("X-Topic"), JSON("event"))),
				JSON("data.id"),
				"data.counterparty_id",
				"data.external_id",
				"data.ledger_transaction_id",
			),
		),
		SampleBody: `{"event":"created"}`,
		SampleType: "payment_order",
		Evidence:   OfficialSDK,
	})
}
