package verifier

var mailgunToken = First(JSON("signature.token"), postedField("token"))

// Mailgun signs no body. The window is far past its 8 h of retries, and is
// there only so that a token is refused before it is forgotten.
func init() {
	Register(&Provider{
		Name: "mailgun",
		Schemes: []Scheme{
			{
				InBody: []Field{
					JSON("signature.signature"),
					JSON("signature.parent-signature"),
					postedField("signature"),
				},
				Encoding:    Hex,
				Time:        First(JSON("signature.timestamp"), postedField("timestamp")),
				Window:      day,
				RenewInBody: true,
				Message:     []Field{Timestamp, mailgunToken},
				Token:       mailgunToken,
				Algorithm:   hmacSHA256,
			},
		},
		// The ID is unique only within a day.
		Fields: withOrderKey(
			withSearchFields(
				Fields{
					ID:      JSON("event-data.id"),
					Content: RawJSON("event-data"),
					Type:    JSON("event-data.event"),
				},
				JSON("event-data.message.headers.message-id"),
			),
			qualifyID(JSON("event-data.message.headers.message-id"), JSON("event-data.recipient")),
		),
		// A route posts up to 25 MB of mail as a form, and URL encoding can triple that.
		MaxBody: 80 << 20, RetryWindow: 2 * day, SampleType: "delivered", Evidence: OfficialDocs,
	})
}
