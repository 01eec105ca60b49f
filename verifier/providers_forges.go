package verifier

import (
	"strings"
)

// newForgeOrderKey returns the order key for GitHub's payloads, which Gitea and Forgejo follow.
// A payload can embed several objects, so the one that the event is about comes first.
func newForgeOrderKey(eventType Field) Field {
	repository := JSON("repository.id", "repository.full_name")
	return First(
		qualifyByKind("job", "workflow_job.id"),
		qualifyByKind("deployment", "deployment.id"),
		qualifyByKind("run", "workflow_run.id"),
		qualifyByKind("check_run", "check_run.id"),
		qualifyByKind("check_suite", "check_suite.id"),
		// A comment on a pull request describes it as an issue, with another ID and the same number.
		qualifyID(JSON("pull_request.number", "issue.number"), Literal("issue"), repository),
		qualifyByKind("pull_request", "pull_request.id"),
		qualifyByKind("issue", "issue.id"),
		qualifyByKind("discussion", "discussion.id"),
		qualifyByKind("release", "release.id"),
		qualifyByKind("milestone", "milestone.id"),
		qualifyByKind("label", "label.id"),
		qualifyByKind("comment", "comment.id"),
		qualifyByKind("package", "package.id", "registry_package.id"),
		qualifyByKind("project_item", "projects_v2_item.id"),
		qualifyByKind("merge_group", "merge_group.head_sha"),
		qualifyByKind("purchaser", "marketplace_purchase.account.id"),
		qualifyByKind("sponsorship", "sponsorship.node_id"),
		// Each type of alert has its own numbers.
		qualifyID(JSON("alert.number", "alert.id"), eventType, repository),
		qualifyID(Computed(readFullRef, "ref", "ref_type"), repository),
		qualifyID(JSON("sha"), JSON("context"), repository),
		When(requirePrefix(eventType, "installation"), qualifyByKind("installation", "installation.id")),
	)
}

// readFullRef returns the ref as a push names it. Create and delete events have only its short name.
func readFullRef(v *View) string {
	ref := v.JSON("ref")
	if ref == "" || strings.HasPrefix(ref, "refs/") {
		return ref
	}
	if v.JSON("ref_type") == "tag" {
		return "refs/tags/" + ref
	}
	return "refs/heads/" + ref
}
