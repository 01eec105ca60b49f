package verifier

import (
	"crypto"
	"slices"

	"github.com/go-jose/go-jose/v4"
)

const (
	accountsSetting = "service_accounts"
	audienceSetting = "audience"
)

var googleKeys = KeySet{URL: "https://www.googleapis.com/oauth2/v3/certs"}

// The secret, if any, is a key to use in place of fetching Google's. Any Google
// account can get a token for any audience, so only the list of accounts keeps others out.
func init() {
	Register(&Provider{
		Name:           "google-pubsub",
		SecretOptional: true,
		Settings: []Setting{
			{
				Name:     accountsSetting,
				Help:     "the e-mail addresses of the service accounts that your subscriptions push as",
				Required: true,
				Several:  true,
				Lists:    jwtClaim("email"),
			},
			{
				Name:    audienceSetting,
				Help:    "the subscription's audience, if that is not its URL",
				Several: true,
				Lists:   jwtClaim("aud"),
			},
		},
		Schemes: []Scheme{
			{
				Headers:    []string{"Authorization"},
				Prefix:     "Bearer ",
				Encoding:   Text,
				Time:       issuedAt,
				OpenBody:   true,
				Perishable: true,
				JWT: &JWT{
					Issuers: []string{"https://accounts.google.com", "accounts.google.com"},
					Expires: true,
					Sample:  pubSubClaims,
				},
				Screen:    screenPubSub,
				Algorithm: newPublicJWTAlgorithm(jose.RS256, googleKey),
				Key:       decodeDERKey,
			},
		},
		// An unwrapped message is the publisher's own bytes, and has an ID only if its metadata is sent as headers.
		Fields: Fields{
			ID: First(
				JSON("message.messageId"),
				Header("X-Goog-Pubsub-Message-Id"),
			),
			OptionalID: true,
			Content:    Without("deliveryAttempt"),
			Type:       JSON("message.attributes.eventType", "message.attributes.type"),
			Order:      First(JSON("message.orderingKey"), Header("X-Goog-Pubsub-Ordering-Key")),
			Related:    jsonFields("message.attributes.objectId", "message.orderingKey", "subscription"),
		},
		// A message has up to 10 MB, in base64.
		MaxBody:     16 << 20,
		EmptyBody:   true,
		RetryWindow: 7 * day,
		SampleBody:  `{"message":{"data":"c2FtcGxl"},"subscription":"projects/sample/subscriptions/sample"}`,
		SampleType:  "sample",
		Evidence:    OfficialSDK,
	})
}

func googleKey(der []byte, options *Options) (*jwtKey, error) {
	if der != nil {
		return newPinnedJWTKey(jose.RS256, der)
	}
	return &jwtKey{
		Find: func(v *View) (crypto.PublicKey, error) { return options.Client.Key(googleKeys, v.KeyID()) },
	}, nil
}

func screenPubSub(v *View) *Refusal {
	switch {
	case jwtClaim("email_verified").Text(v) != "true":
		return newRefusal(SignatureMismatch, "the token's e-mail address is not verified")
	case len(v.Setting(audienceSetting)) == 0 && jwtClaim("aud").Text(v) != v.URL:
		return newRefusal(SignatureMismatch,
			"the token's audience is not the URL that was called; set audience, public_url or trusted_proxies")
	}
	return nil
}

func pubSubClaims(v *View) []byte {
	first := func(setting, fallback string) string { return slices.Concat(v.Setting(setting), []string{fallback})[0] }
	claims := encodeJSONObject("email", first(accountsSetting, "sample"), "aud", first(audienceSetting, v.URL))
	return slices.Concat([]byte(`{"email_verified":true,`), claims[1:])
}
