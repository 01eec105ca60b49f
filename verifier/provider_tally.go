package verifier

func init() {
	Register(&Provider{
		Name:    "tally",
		Schemes: schemes(bodyHMAC("Tally-Signature", "", Base64)),
		Fields: withSearchFields(
			nonUniqueID(JSON("eventId"), JSON("eventType")),
			JSON("data.responseId"),
			"data.submissionId",
			"data.formId",
		),
		RetryWindow: 2 * day,
		SampleType:  "FORM_RESPONSE",
		Evidence:    SecondHand,
	})
}
