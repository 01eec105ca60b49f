package verifier

func init() {
	provider := standard("standard-webhooks-v1a", OfficialDocs, standardV1a)
	provider.Greet, provider.Handshake = nil, ""
	Register(provider)
}
