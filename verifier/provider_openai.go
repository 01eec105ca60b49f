package verifier

func init() {
	prefixed := standardV1.With(func(s *Scheme) { s.Key = restrictKeyDecoder(hasStandardPrefix, standardKey) })
	Register(standard("openai", OfficialSDK, prefixed, standardAsText(lacksStandardPrefix)))
}
