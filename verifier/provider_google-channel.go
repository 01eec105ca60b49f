package verifier

func init() {
	Register(&Provider{
		Name:    "google-channel",
		Schemes: schemes(tokenInHeader("X-Goog-Channel-Token")),
		// Message numbers begin again when a channel's ID is used anew, so they do not tell a copy.
		Fields: Fields{
			Type:    Header("X-Goog-Resource-State"),
			Object:  Header("X-Goog-Resource-ID"),
			Related: []Field{Header("X-Goog-Channel-ID")},
			Order:   Header("X-Goog-Resource-ID"),
		},
		EmptyBody: true, SampleType: "exists", Evidence: SecondHand,
	})
}
