package verifier

func init() {
	Register(&Provider{
		Name: "zendesk",
		Schemes: []Scheme{
			{
				Headers:  []string{"X-Zendesk-Webhook-Signature"},
				Encoding: Base64,
				Time: Header(
					"X-Zendesk-Webhook-Signature-Timestamp",
				),
				TimeFormat: RFC3339,
				Message:    []Field{Timestamp, Body},
				Algorithm:  hmacSHA256,
			},
		},
		Fields: withOrderKey(
			withSearchFields(
				unsignedID(Header("X-Zendesk-Webhook-Invocation-Id"), JSON("type")),
				JSON("detail.id"),
				"detail.requester_id",
			),
			qualifyID(JSON("detail.id"), selectSegment(JSON("type"), ".", 0)),
		),
		Methods: anyMethod, SampleType: "zen:event-type:ticket.created", Evidence: OfficialDocs,
	})
}
