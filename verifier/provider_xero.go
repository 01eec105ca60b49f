package verifier

func init() {
	Register(&Provider{
		Name:    "xero",
		Schemes: schemes(bodyHMAC("X-Xero-Signature", "", Base64)),
		// Members have no ID, but the batch's bounds and a member's time together are its own.
		Fields: Fields{
			Members: "events", Content: Member, Type: Join(".", JSON("eventCategory"), JSON("eventType")),
			Account:       jsonFields("firstEventSequence", "lastEventSequence"),
			MemberRelated: jsonFields("resourceId", "tenantId"), MemberOrder: JSON("resourceId"),
		},
		Inspect:         answerEmptyBatch("events"),
		Acknowledgement: emptyOK,
		BareRefusals:    true,
		RetryWindow:     day,
		SampleBody:      `{"events":[{"eventType":"CREATE"}]}`,
		SampleType:      "INVOICE",
		Handshake:       "intent to receive",
		Evidence:        OfficialDocs,
	})
}
