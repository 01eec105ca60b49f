package verifier

func init() {
	Register(&Provider{
		Name: "stream",
		// The screen leaves only the plain bytes of a gzipped body, which are what Stream signs.
		Schemes: schemes(bodyHMAC("X-Signature", "", Hex).With(func(s *Scheme) { s.Screen = requireJSONObject })),
		Fields: withOrderKey(
			withSearchFields(
				nonUniqueID(Header("X-Webhook-Id"), JSON("type")),
				JSON("message.id"),
				"cid", "call_cid", "user.id",
			),
			qualifyByKind("channel", "cid"),
			qualifyByKind("call", "call_cid"),
			qualifyByKind("user", "user.id"),
		),
		// Before-send hooks and commands have no type.
		Inspect: markUntypedSynchronous, SampleType: "message.new", Evidence: OfficialSDK,
	})
}
