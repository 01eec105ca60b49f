package verifier

func init() {
	Register(&Provider{
		Name:    "circleci",
		Schemes: schemes(bodyHMAC("Circleci-Signature", "v1=", Hex).With(func(s *Scheme) { s.Separator = "," })),
		Fields: orderedBy(
			withSearchFields(
				Fields{
					ID:        JSON("id"),
					IDPerType: true,
					Type:      JSON("type"),
					Account:   jsonFields("webhook.id"),
				},
				JSON("job.id", "workflow.id"),
				"workflow.id", "pipeline.id", "pipeline.vcs.revision", "project.slug",
			),
			"workflow.id",
		),
		SampleType: "workflow-completed", Evidence: SecondHand,
	})
}
