package verifier

func init() {
	Register(&Provider{
		Name: "qstash",
		Schemes: []Scheme{{
			Headers: []string{"Upstash-Signature"}, Encoding: Text, Time: issuedAt, Algorithm: HS256,
			JWT: &JWT{
				Issuers: []string{"Upstash"}, BodyClaim: "body", BodyEncoding: Base64URL, Expires: true,
				Sample: func(v *View) []byte { return encodeJSONObject("sub", v.URL) },
			},
		}},
		// The body and the method are the publisher's own.
		Fields: Fields{
			ID:         Header("Upstash-Message-Id"),
			OptionalID: true,
			Content:    Body,
			Related:    []Field{Header("Upstash-Schedule-Id")},
		},
		// A workflow goes on by the answer to each of its steps.
		Inspect: func(h *Handshake, envelope *Envelope) {
			envelope.Synchronous = h.Header.Get("Upstash-Workflow-Runid") != ""
		},
		Methods:   anyMethod,
		EmptyBody: true,
		MaxBody:   50 << 20,
		Evidence:  OfficialSDK,
	})
}
