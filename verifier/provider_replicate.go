package verifier

func init() {
	provider := standard("replicate", OfficialSDK, standardV1)
	provider.Fields = orderedBy(withSearchFields(noID(JSON("status")), JSON("id")))
	provider.SampleType = "succeeded"
	Register(provider)
}
