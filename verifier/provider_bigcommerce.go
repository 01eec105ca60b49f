package verifier

func init() {
	Register(&Provider{
		Name:    "bigcommerce",
		Schemes: schemes(standardV1.With(func(s *Scheme) { s.Key = nil })),
		Fields: withOrderKey(
			withSearchFields(
				noID(JSON("scope")),
				JSON("data.id", "data.cartId"),
				"data.orderId", "data.cartId", "producer",
			),
			JSON("data.orderId", "data.order_id", "data.cartId", "data.cart_id"),
			qualifyID(JSON("data.id"), omitValues(selectSegment(JSON("scope"), "/", 1), "order", "cart")),
			qualifyByKind("product", "data.product_id"),
		),
		RetryWindow: 2 * day, SampleType: "store/order/created", Evidence: OfficialDocs,
	})
}
