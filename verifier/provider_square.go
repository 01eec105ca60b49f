package verifier

func init() {
	Register(&Provider{
		Name: "square",
		Schemes: schemes(
			bodyHMAC("X-Square-Hmacsha256-Signature", "", Base64).With(func(s *Scheme) {
				s.Message = []Field{URL, Body}
			}),
		),
		Fields: orderedBy(withSearchFields(
			signedID("event_id", "type"),
			JSON("data.id"),
			"data.object.payment.order_id",
			"data.object.payment.customer_id",
			"data.object.refund.payment_id",
			"data.object.subscription.customer_id",
			"merchant_id",
		),
			"data.object.payment.order_id", "data.object.refund.order_id"),
		RetryWindow: 3 * day,
		SampleType:  "payment.updated",
		Evidence:    OfficialSDK,
	})
}
