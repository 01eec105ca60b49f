package verifier

func init() {
	Register(&Provider{
		Name:    "quickbooks",
		Schemes: schemes(bodyHMAC("Intuit-Signature", "", Base64)),
		// The old format is an object with no event IDs, so it is always delivered.
		Fields: Fields{
			Members: WholeBody, ID: JSON("id"), OptionalID: true, Content: Member, Type: JSON("type"),
			MemberRelated: jsonFields("intuitentityid", "intuitaccountid"),
			MemberOrder: qualifyID(
				JSON("intuitentityid"), selectSegment(JSON("type"), ".", 1), JSON("intuitaccountid"),
			),
			Related: jsonFields("eventNotifications.0.realmId", "eventNotifications.0.dataChangeEvent.entities.0.id"),
		},
		RetryWindow: day, SampleBody: `[{}]`, SampleType: "qbo.invoice.created.v1", Evidence: OfficialDocs,
	})
}
