package verifier

func init() {
	Register(&Provider{
		Name: "authorize-net",
		// The key looks like hex, and is used as text.
		Schemes: schemes(
			bodyHMAC("X-ANET-Signature", "sha512=", upperHex).With(func(s *Scheme) { s.Algorithm = hmacSHA512 }),
		),
		Fields: withOrderKey(
			withSearchFields(
				signedID("notificationId", "eventType"),
				JSON("payload.id"),
				"payload.invoiceNumber", "payload.merchantReferenceId", "payload.customerProfileId",
				"payload.profile.customerProfileId",
			),
			qualifyID(JSON("payload.id"), omitValues(JSON("payload.entityName"), "transaction")),
		),
		RetryWindow: 10 * day,
		SampleType:  "net.authorize.payment.authcapture.created",
		Evidence:    SecondHand,
	})
}
