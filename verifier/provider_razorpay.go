package verifier

func init() {
	Register(&Provider{
		Name:    "razorpay",
		Schemes: schemes(bodyHMAC("X-Razorpay-Signature", "", Hex)),
		Fields: orderedBy(withSearchFields(
			unsignedID(Header("X-Razorpay-Event-Id"), JSON("event")),
			JSON("payload.refund.entity.id", "payload.dispute.entity.id", "payload.payment.entity.id",
				"payload.subscription.entity.id", "payload.payout.entity.id"),
			"payload.payment.entity.id",
			"payload.payment.entity.order_id",
			"payload.payment.entity.customer_id",
			"payload.subscription.entity.id",
		),
			"payload.subscription.entity.id", "payload.payment.entity.order_id", "payload.payment.entity.id"),
		RetryWindow: day, SampleType: "payment.captured", Evidence: OfficialSDK,
	})
}
