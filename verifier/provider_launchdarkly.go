package verifier

func init() {
	Register(&Provider{
		Name:    "launchdarkly",
		Schemes: schemes(bodyHMAC("X-LD-Signature", "", Hex)),
		Fields: withOrderKey(
			withSearchFields(
				nonUniqueID(JSON("_id"), JSON("kind")),
				JSON("currentVersion.key", "previousVersion.key"),
				"member._id",
			),
			qualifyID(JSON("currentVersion.key", "previousVersion.key"), JSON("kind")),
			JSON("_links.canonical.href"),
		),
		SampleType: "flag", Evidence: OfficialDocs,
	})
}
