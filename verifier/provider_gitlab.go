package verifier

func init() {
	Register(&Provider{
		Name: "gitlab",
		// A secret that begins with whsec_ is a signing token, and any other a secret token.
		Schemes: schemes(
			tokenInHeader("X-Gitlab-Token").With(func(s *Scheme) {
				s.Key = restrictKeyDecoder(lacksStandardPrefix, Decoded(Text))
			}),
			standardScheme("Webhook", "signed").With(func(s *Scheme) {
				s.Key = restrictKeyDecoder(hasStandardPrefix, standardKey)
			}),
		),
		Fields: withOrderKey(
			withSearchFields(
				unsignedID(
					Header("Idempotency-Key"),
					First(JSON("object_kind"), Header("X-Gitlab-Event")),
				),
				JSON("object_attributes.id", "build_id", "after"),
				"project.path_with_namespace", "object_attributes.url",
			),
			qualifyByKind("build", "build_id"),
			qualifyByKind("deployment", "deployment_id"),
			// A note is ordered with the merge request or issue that it is on.
			When(requirePrefix(JSON("object_kind"), "note"), First(
				qualifyByKind("merge_request", "merge_request.id"),
				qualifyByKind("issue", "issue.id"),
			)),
			qualifyID(JSON("object_attributes.id", "id"), JSON("object_kind")),
			qualifyID(JSON("object_attributes.slug"), JSON("object_kind"), JSON("project.id")),
			qualifyID(JSON("ref"), JSON("project_id", "project.id")),
		),
		MaxBody: 25 << 20, SampleType: "push", Evidence: OfficialDocs,
	})
}
