package verifier

func init() {
	Register(&Provider{
		Name:    "cal-com",
		Schemes: schemes(bodyHMAC("X-Cal-Signature-256", "", Hex)),
		Fields: orderedBy(withSearchFields(
			noID(JSON("triggerEvent")),
			JSON("payload.uid", "uid"),
			"payload.bookingId", "payload.rescheduleUid",
		), "payload.bookingUid"),
		SampleType: "BOOKING_CREATED", Evidence: OfficialDocs,
	})
}
