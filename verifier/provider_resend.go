package verifier

func init() {
	provider := standard("resend", OfficialSDK, svixSchemes...)
	provider.Fields = orderedBy(
		withSearchFields(provider.Fields, JSON("data.email_id", "data.id"), "data.broadcast_id"),
	)
	Register(provider)
}
