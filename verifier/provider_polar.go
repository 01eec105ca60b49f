package verifier

func init() {
	// Polar's first form of key was the whole secret as text.
	provider := standard("polar", OfficialSDK, standardAsText(isSharedSecret), standardV1)
	provider.Fields.Related = jsonFields("data.customer_id", "data.subscription_id", "data.order_id",
		"data.checkout_id")
	provider.Fields = orderedBy(provider.Fields, "data.customer_id")
	Register(provider)
}
