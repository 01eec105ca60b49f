package verifier

import (
	"time"
)

func init() {
	Register(&Provider{
		Name:    "jira",
		Schemes: schemes(bodyHMAC("X-Hub-Signature", "sha256=", Hex)),
		Fields: withOrderKey(
			withSearchFields(
				unsignedID(Header("X-Atlassian-Webhook-Identifier"), JSON("webhookEvent")),
				JSON("comment.id", "issue.key"),
				"issue.key", "issue.id",
			),
			qualifyByKind("issue", "issue.id", "worklog.issueId", "issue.key"),
			qualifyByKind("sprint", "sprint.id"),
			qualifyByKind("version", "version.id"),
			qualifyByKind("project", "project.id"),
		),
		MaxBody: 25 << 20, RetryWindow: 2 * time.Hour, SampleType: "jira:issue_updated", Evidence: SecondHand,
	})
}
