package verifier

// Cloud's paths come before Data Center's. A push of several refs is ordered by the first.
var (
	bitbucketRepository = JSON(
		"repository.uuid", "repository.full_name", "pullRequest.toRef.repository.id", "repository.id",
	)
	bitbucketRef = JSON("push.changes.0.new.name", "push.changes.0.old.name", "changes.0.ref.id")
)

func init() {
	Register(&Provider{
		Name:    "bitbucket",
		Schemes: schemes(bodyHMAC("X-Hub-Signature", "sha256=", Hex)),
		Fields: withOrderKey(
			withSearchFields(
				unsignedID(
					First(Header("X-Request-UUID"), Header("X-Request-Id")),
					Header("X-Event-Key"),
				),
				JSON("pullrequest.links.html.href", "push.changes.0.new.target.hash", "changes.0.toHash"),
				"repository.full_name", "repository.slug",
			),
			qualifyID(JSON("pullrequest.id", "pullRequest.id"), Literal("pull_request"), bitbucketRepository),
			qualifyID(JSON("issue.id"), Literal("issue"), bitbucketRepository),
			qualifyID(JSON("commit_status.key"), JSON("commit_status.commit.hash"), bitbucketRepository),
			qualifyID(bitbucketRef, Literal("ref"), bitbucketRepository),
		),
		// Data Center's "Test connection" is not signed.
		Greet: func(h *Handshake) *Reply {
			if h.Header.Get("X-Event-Key") == "diagnostics:ping" {
				return emptyOK
			}
			return nil
		},
		SampleType: "repo:push", Handshake: "unsigned ping", Evidence: OfficialDocs,
	})
}
