package verifier

func init() {
	provider := standard("anthropic", OfficialDocs, standardV1)
	provider.Fields.Type, provider.OwnSecret, provider.MaxBody = JSON("data.type"), true, 64<<20
	// An inference hook needs the app's verdict, and has a request ID where a webhook has data.
	provider.Inspect = func(h *Handshake, envelope *Envelope) {
		envelope.Synchronous = envelope.Type == "" && h.JSON("request_id") != ""
	}
	Register(provider)
}
