package verifier

import (
	"slices"
)

const issuerSetting = "issuer"

func init() {
	Register(&Provider{
		Name: "livekit",
		Settings: []Setting{
			{Name: issuerSetting, Help: "the API key that goes with the secret", Several: true, Lists: jwtClaim("iss")},
		},
		Schemes: []Scheme{{
			Headers: []string{"Authorization"}, Encoding: Text, Time: issuedAt, Algorithm: HS256,
			// An access token is signed with the same secret, but has no hash.
			JWT: &JWT{BodyClaim: "sha256", BodyEncoding: Base64, Expires: true, Sample: func(v *View) []byte {
				return encodeJSONObject("iss", slices.Concat(v.Setting(issuerSetting), []string{"sample"})[0])
			}},
		}},
		Fields: orderedBy(
			withSearchFields(
				signedID("id", "event"),
				JSON("track.sid", "participant.sid", "egressInfo.egressId", "room.sid"),
				"room.sid", "room.name", "participant.sid",
			),
			"egressInfo.egressId", "ingressInfo.ingressId", "room.sid",
		),
		SampleType: "room_started",
		Evidence:   OfficialSDK,
	})
}
