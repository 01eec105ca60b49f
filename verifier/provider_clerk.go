package verifier

func init() {
	provider := standard("clerk", OfficialSDK, svixSchemes...)
	provider.Fields.Related = jsonFields("data.user_id", "data.organization.id", "data.public_user_data.user_id")
	Register(provider)
}
