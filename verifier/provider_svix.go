package verifier

var svixSchemes = schemes(
	standardScheme("Svix", ""),
	standardScheme("Webhook", "standard"),
	standardKeyPair("Svix", "v1a", Ed25519),
	standardV1a,
)

func init() { Register(standard("svix", OfficialSDK, svixSchemes...)) }
