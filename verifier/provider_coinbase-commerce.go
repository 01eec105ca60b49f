package verifier

func init() {
	Register(&Provider{
		Name: "coinbase-commerce",
		Schemes: schemes(
			bodyHMAC("X-CC-Webhook-Signature", "", Hex),
			// Accounts that moved to Coinbase Business get its signature and its payloads.
			withVariant("hook0 v1", hook0V1).With(useCoinbaseFields),
			hook0V0.With(useCoinbaseFields),
		),
		Fields: orderedBy(
			withSearchFields(signedID("event.id", "event.type"), JSON("event.data.id"), "event.data.code"),
		),
		RetryWindow: 3 * day,
		SampleType:  "charge:confirmed",
		Evidence:    OfficialSDK,
	})
}

func useCoinbaseFields(scheme *Scheme) { scheme.Fields = &coinbaseFields }
