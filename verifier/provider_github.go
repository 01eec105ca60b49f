package verifier

func init() {
	Register(&Provider{
		Name:     "github",
		Schemes:  schemes(hubSignature),
		Wrapping: inPayloadField,
		Fields: withOrderKey(
			withSearchFields(
				unsignedID(Header("X-GitHub-Delivery"), Header("X-GitHub-Event")),
				JSON("pull_request.id", "issue.id", "workflow_job.id", "workflow_run.id", "check_run.id", "release.id",
					"after"),
				"repository.full_name",
				"pull_request.html_url",
				"issue.html_url",
				"pull_request.head.sha",
				"installation.id",
			),
			newForgeOrderKey(Header("X-GitHub-Event")),
		),
		MaxBody: 25 << 20, RetryWindow: 3 * day,
		Addresses: &Addresses{URL: "https://api.github.com/meta", Member: "hooks", Bundled: []string{
			"192.30.252.0/22", "185.199.108.0/22", "140.82.112.0/20", "143.55.64.0/20",
			"9.234.98.160/28", "9.234.98.176/28", "9.234.106.48/28", "2a0a:a440::/29", "2606:50c0::/32",
		}},
		SampleType: "ping", Evidence: OfficialSDK,
	})
}
