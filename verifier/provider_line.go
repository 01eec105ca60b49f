package verifier

func init() {
	Register(&Provider{
		Name:    "line",
		Schemes: schemes(bodyHMAC("X-Line-Signature", "", Base64)),
		Fields: Fields{
			Members: "events", ID: JSON("webhookEventId"), IDPerType: true, Type: JSON("type"),
			MemberRelated: jsonFields("message.id", "source.userId", "source.groupId"),
			MemberOrder:   JSON("source.groupId", "source.roomId", "source.userId"),
		},
		Inspect: answerEmptyBatch(
			"events",
		),
		SampleType: "message",
		Handshake:  "signed empty batch",
		Evidence:   OfficialSDK,
	})
}
