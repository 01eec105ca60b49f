package verifier

import (
	"crypto/md5"
)

func init() {
	Register(&Provider{
		Name: "patreon",
		Schemes: schemes(
			bodyHMAC("X-Patreon-Signature", "", Hex).With(func(s *Scheme) { s.Algorithm = HMAC(md5.New) }),
		),
		// Separate events can have the same body.
		Fields: orderedBy(
			withSearchFields(
				noID(Header("X-Patreon-Event")),
				JSON("data.id"),
				"data.relationships.user.data.id",
				"data.relationships.campaign.data.id",
			),
		),
		RetryWindow: 25 * day,
		SampleType:  "members:pledge:create",
		Evidence:    OfficialDocs,
	})
}
