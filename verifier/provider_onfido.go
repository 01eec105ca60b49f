package verifier

func init() {
	Register(&Provider{
		Name:    "onfido",
		Schemes: schemes(bodyHMAC("X-SHA2-Signature", "", Hex)),
		Fields: orderedBy(withSearchFields(
			noID(JSON("payload.action")),
			JSON("payload.object.id"),
			"payload.resource.applicant_id",
		)),
		SampleType: "check.completed", Evidence: OfficialSDK,
	})
}
