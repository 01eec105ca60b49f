package verifier

import (
	"encoding/asn1"
	"errors"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"
)

// appleRoot is the public key of Apple Root CA - G3, whose certificate has the SHA-256
// 63343abfb89a6a03ebb57e9b3f5fa7be7c4f5c756f3017b3a8c488c3653e9179.
const appleRoot = "MHYwEAYHKoZIzj0CAQYFK4EEACIDYgAEmOkvPUBypO2TInKBExzdEJXxxaNOcdwUFtkO5aYFKndke19OONO7HES1f/UftjJi" +
	"XcnphFtPME8RWgD9WFgMpfUPLE0HRxN12peXl28xXO0rnXsgO9i5VNlemaQ6UQox"

const (
	environmentSetting = "environment"
	appIDSetting       = "app_apple_id"

	appleProduction = "Production"
	appleSandbox    = "Sandbox"
)

var (
	appleToken = outerJSON("signedPayload")
	appleChain = certificateChain{
		Leaf: asn1.ObjectIdentifier{
			1,
			2,
			840,
			113635,
			100,
			6,
			11,
			1,
		},
		Intermediate: asn1.ObjectIdentifier{1, 2, 840, 113635, 100, 6, 2, 1},
		SignedAt:     jwtClaim("signedDate"),
	}
	appleEnvironment = First(appleField("environment"), Computed(externalPurchaseEnvironment, externalPurchaseID))
)

// The secret, if any, is a root to trust in place of Apple's. Apple signs
// for every app with the same keys, so only the lists keep other apps out.
func init() {
	Register(&Provider{
		Name:           "app-store",
		SecretOptional: true,
		Settings: []Setting{
			{
				Name:     "bundle_id",
				Help:     "the bundle IDs of your apps",
				Required: true,
				Several:  true,
				Lists:    appleField("bundleId"),
			},
			{
				Name: environmentSetting, Help: "Production, Sandbox or both", Required: true, Several: true,
				Choices: []string{appleProduction, appleSandbox}, Lists: appleEnvironment,
			},
			{Name: appIDSetting, Several: true, Lists: First(appleField("appAppleId"), Computed(sandboxAppID))},
		},
		Configure: func(_ *Provider, settings map[string][]string) error {
			if slices.Contains(settings[environmentSetting], appleProduction) && len(settings[appIDSetting]) == 0 {
				return errors.New(
					"in Production, app-store needs the option app_apple_id: the Apple IDs of your apps in App " +
						"Store Connect",
				)
			}
			return nil
		},
		Schemes: []Scheme{{
			InBody: []Field{appleToken}, Encoding: Text, Time: appleChain.SignedAt, TimeFormat: Milliseconds,
			JWT: &JWT{}, Algorithm: newPublicJWTAlgorithm(jose.ES256, appleKey), Key: decodeDERKey,
		}},
		Wrapping: Wrapping{
			Open: func(v *View) []byte { return decodeJWTClaims(appleToken.Text(v)) },
			Close: func(r *Request) {
				r.Body = encodeJSONObject("signedPayload", encodeUnsignedJWT(jose.ES256, r.Body))
			},
		},
		Fields: Fields{
			ID: JSON("notificationUUID"), IDPerType: true,
			Type:   joinDotted(JSON("notificationType"), JSON("subtype")),
			Object: appleTransaction("transactionId"), Order: appleTransaction("originalTransactionId"),
			Related: []Field{appleTransaction("originalTransactionId"), appleTransaction("appAccountToken")},
		},
		RetryWindow: 7 * day, SampleBody: `{"version":"2.0"}`, SampleType: "TEST", Evidence: OfficialSDK,
	})
}

func appleKey(root []byte, _ *Options) (*jwtKey, error) {
	if root == nil {
		root, _ = Base64.Decode(appleRoot) // it is a constant
	}
	return appleChain.newJWTKey(root)
}

// appleField is in whichever one of these parts a notification has.
func appleField(name string) Field {
	return JSON("data."+name, "summary."+name, "appData."+name, "externalPurchaseToken."+name)
}

const externalPurchaseID = "externalPurchaseToken.externalPurchaseId"

func externalPurchaseEnvironment(v *View) string {
	switch id := v.JSON(externalPurchaseID); {
	case id == "":
		return ""
	case strings.HasPrefix(id, "SANDBOX"):
		return appleSandbox
	default:
		return appleProduction
	}
}

// sandboxAppID stands in for the ID that Apple leaves out in the sandbox.
func sandboxAppID(v *View) string {
	if appleEnvironment.Text(v) != appleSandbox {
		return ""
	}
	return v.Setting(appIDSetting)[0]
}

// appleTransaction reads a token inside the notification, which the outer signature covers.
func appleTransaction(claim string) Field {
	const path = "data.signedTransactionInfo"
	return Computed(func(v *View) string { return pickJSON(decodeJWTClaims(v.JSON(path)), claim).Text() }, path)
}
