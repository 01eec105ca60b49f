package verifier

func init() {
	Register(&Provider{
		Name:    "heroku",
		Schemes: schemes(bodyHMAC("Heroku-Webhook-Hmac-SHA256", "", Base64)),
		Fields: orderedBy(withSearchFields(
			nonUniqueID(JSON("id"), joinDotted(JSON("resource"), JSON("action"))),
			JSON("data.id"),
			"data.app.name",
		)),
		RetryWindow: 3 * day, SampleBody: `{"action":"create"}`, SampleType: "release", Evidence: SecondHand,
	})
}
