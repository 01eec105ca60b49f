package verifier

func init() {
	provider := standard("supabase", OfficialDocs, standardV1)
	// Supabase acts on the answer to each of its auth hooks.
	provider.AlwaysSynchronous = true
	provider.Fields.Object = JSON("user_id", "user.id")
	Register(provider)
}
