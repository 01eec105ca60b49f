package verifier

import (
	"crypto/sha1"
	"crypto/sha256"
)

var cloudinaryScheme = Scheme{
	Headers: []string{"X-Cld-Signature"}, Encoding: Hex, Time: Header("X-Cld-Timestamp"),
	Message: []Field{Body, Timestamp}, Screen: requireJSONObject, Algorithm: hashWithSecret(sha1.New),
}

func init() {
	Register(&Provider{
		Name: "cloudinary",
		Schemes: schemes(
			cloudinaryScheme,
			cloudinaryScheme.With(func(s *Scheme) { s.Variant, s.Algorithm = "sha256", hashWithSecret(sha256.New) }),
		),
		Fields: orderedBy(
			withSearchFields(noID(JSON("notification_type")), JSON("public_id"), "asset_id", "request_id"),
			"public_id", "resources.0.public_id",
		),
		SampleType: "upload",
		Evidence:   OfficialSDK,
	})
}
