package verifier

func init() {
	Register(&Provider{
		Name:    "clickup",
		Schemes: schemes(bodyHMAC("X-Signature", "", Hex)),
		Fields: withOrderKey(
			withSearchFields(
				nonUniqueID(JSON("history_items.0.id"), JSON("event")),
				JSON("task_id", "list_id", "folder_id", "space_id"),
			),
			qualifyByKind("task", "task_id"),
			qualifyByKind("list", "list_id"),
			qualifyByKind("folder", "folder_id"),
			qualifyByKind("space", "space_id"),
			qualifyByKind("goal", "goal_id"),
		),
		SampleType: "taskUpdated", Evidence: OfficialDocs,
	})
}
