package verifier

func init() {
	Register(&Provider{
		Name: "netlify",
		Schemes: []Scheme{{
			Headers: []string{"X-Webhook-Signature"}, Encoding: Text, Algorithm: HS256,
			JWT: &JWT{Issuers: []string{"netlify"}, BodyClaim: "sha256", BodyEncoding: Hex},
		}},
		Fields:     orderedBy(withSearchFields(noID(Header("X-Netlify-Event")), JSON("id"), "site_id", "commit_ref")),
		SampleType: "deploy_created", Evidence: SecondHand,
	})
}
