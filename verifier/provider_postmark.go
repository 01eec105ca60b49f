package verifier

func init() {
	Register(&Provider{
		Name:    "postmark",
		Schemes: schemes(basicCredentials),
		Fields: orderedBy(withSearchFields(
			unsignedID(
				First(Header("X-PM-Webhook-Trace-Id"), When(JSON("FromFull.Email"), JSON("MessageID"))),
				JSON("RecordType"),
			),
			JSON("MessageID"),
		)),
		// Inbound mail has up to 35 MB of attachments, in base64.
		MaxBody: 64 << 20, RetryWindow: day, SampleType: "Delivery", Evidence: SecondHand,
	})
}
