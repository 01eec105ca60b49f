package verifier

import (
	"time"
)

func init() {
	Register(&Provider{
		Name:    "pusher",
		Schemes: schemes(bodyHMAC("X-Pusher-Signature", "", Hex)),
		Fields: Fields{
			Members:       "events",
			Type:          JSON("name"),
			MemberRelated: jsonFields("channel", "user_id"),
			MemberOrder:   JSON("channel"),
		},
		RetryWindow: 5 * time.Minute, SampleType: "channel_occupied", Evidence: OfficialSDK,
	})
}
