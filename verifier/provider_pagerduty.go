package verifier

func init() {
	Register(&Provider{
		Name: "pagerduty",
		Schemes: schemes(
			bodyHMAC("X-PagerDuty-Signature", "v1=", Hex).With(func(s *Scheme) { s.Separator, s.Several = ",", true }),
		),
		Fields: orderedBy(
			withSearchFields(
				signedID("event.id", "event.event_type"),
				JSON("event.data.id"),
				"event.data.incident.id", "event.data.service.id",
			),
			"event.data.incident.id",
		),
		OwnSecret:   true,
		RetryWindow: 2 * day,
		SampleType:  "incident.triggered",
		Evidence:    OfficialDocs,
	})
}
