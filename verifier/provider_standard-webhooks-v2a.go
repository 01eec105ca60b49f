package verifier

func init() {
	provider := standard("standard-webhooks-v2a", OfficialSDK, standardV2a)
	provider.Settings = endpointID(true)
	Register(provider)
}
