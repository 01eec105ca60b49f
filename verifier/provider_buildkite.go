package verifier

func init() {
	Register(&Provider{
		Name: "buildkite",
		Schemes: schemes(
			timedItems("X-Buildkite-Signature", Seconds, DefaultTolerance).With(func(s *Scheme) {
				s.Time, s.Prefix = Item("timestamp="), "signature="
			}),
			newTokenFallback("X-Buildkite-Token", "X-Buildkite-Signature"),
		),
		Fields: orderedBy(withSearchFields(
			noID(Header("X-Buildkite-Event")),
			JSON("job.id", "build.id", "agent.id"),
			"build.id", "build.commit", "pipeline.slug",
		)),
		SampleType: "build.finished", Evidence: OfficialDocs,
	})
}
