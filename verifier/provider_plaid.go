package verifier

import (
	"crypto"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const clientIDSetting = "client_id"

// The secret is the API secret, with which the keys are fetched, or a key to use in place of fetching.
func init() {
	Register(&Provider{
		Name: "plaid",
		Settings: []Setting{
			{Name: clientIDSetting, Help: "the client ID that goes with your API secret"},
			{
				Name:    environmentSetting,
				Help:    "the API that the secret is for",
				Choices: []string{"production", "sandbox"},
			},
		},
		Schemes: []Scheme{
			{
				Headers:    []string{"Plaid-Verification"},
				Encoding:   Text,
				Time:       issuedAt,
				Perishable: true,
				JWT: &JWT{
					BodyClaim:    "request_body_sha256",
					BodyEncoding: Hex,
				},
				Algorithm: newPublicJWTAlgorithm(jose.ES256, plaidKey),
			},
		},
		// Separate events can have the same body.
		Fields: orderedBy(
			withSearchFields(noID(joinDotted(JSON("webhook_type"), JSON("webhook_code"))), JSON("item_id"),
				"account_id", "payment_id", "asset_report_id", "link_session_id", "user_id"),
			"payment_id",
		),
		RetryWindow: day,
		SampleBody:  `{"webhook_code":"SYNC_UPDATES_AVAILABLE"}`,
		SampleType:  "TRANSACTIONS",
		Evidence:    OfficialDocs,
	})
}

func plaidKey(secret []byte, options *Options) (*jwtKey, error) {
	der, _ := decodeDERKey(string(secret)) // an API secret need not be base64
	if public, _ := parseKey(der); public != nil {
		return newPinnedJWTKey(jose.ES256, der)
	}
	clientID := options.Settings[clientIDSetting]
	if len(clientID) == 0 {
		//nolint:staticcheck // Plaid is a name
		return nil, errors.New("Plaid's keys are fetched with your API secret, so the option client_id is needed too")
	}
	environment := slices.Concat(options.Settings[environmentSetting], []string{"production"})[0]
	return &jwtKey{Find: func(v *View) (crypto.PublicKey, error) {
		return options.Client.Key(KeySet{
			URL: "https://" + environment + ".plaid.com/webhook_verification_key/get",
			Body: encodeJSONObject(
				"client_id",
				clientID[0],
				"secret",
				string(secret),
				"key_id",
				v.KeyID(),
			),
			Convert: plaidKeySet,
		}, v.KeyID())
	}}, nil
}

// plaidKeySet leaves out a key that has expired.
func plaidKeySet(answer []byte) []byte {
	key := pickJSON(answer, "key")
	if key == nil {
		return nil
	}
	expiry, err := strconv.ParseInt(pickJSON(key, "expired_at").Text(), 10, 64)
	if err == nil && expiry <= time.Now().Unix() {
		key = nil
	}
	return fmt.Appendf(nil, `{"keys":[%s]}`, key)
}
