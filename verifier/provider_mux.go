package verifier

func init() {
	Register(&Provider{
		Name: "mux",
		Schemes: schemes(
			timedItems("Mux-Signature", Seconds, DefaultTolerance).With(func(s *Scheme) { s.Several = true }),
		),
		Fields: orderedBy(withSearchFields(
			signedID("id", "type"),
			JSON("object.id"),
			"data.asset_id", "data.upload_id", "data.live_stream_id",
		)),
		OwnSecret:   true,
		RetryWindow: day,
		SampleType:  "video.asset.ready",
		Evidence:    OfficialSDK,
	})
}
