package verifier

var goCardlessLinks = []string{
	"links.payment",
	"links.mandate",
	"links.subscription",
	"links.refund",
	"links.payout",
	"links.billing_request",
	"links.customer",
}

func init() {
	Register(&Provider{
		Name:    "gocardless",
		Schemes: schemes(bodyHMAC("Webhook-Signature", "", Hex)),
		Fields: Fields{
			Members: "events", ID: JSON("id"), Type: Join(".", JSON("resource_type"), JSON("action")),
			MemberRelated: jsonFields(goCardlessLinks...), MemberOrder: JSON(goCardlessLinks...),
		},
		RetryWindow: day,
		SampleBody:  `{"events":[{"action":"confirmed"}]}`,
		SampleType:  "payments",
		Evidence:    OfficialSDK,
	})
}
