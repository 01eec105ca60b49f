package verifier

import (
	"time"
)

func init() {
	Register(&Provider{
		Name:    "elevenlabs",
		Schemes: schemes(timedItems("ElevenLabs-Signature", Seconds, 0).With(func(s *Scheme) { s.Prefix = "v0=" })),
		Fields: orderedBy(withSearchFields(
			noID(JSON("type")),
			JSON("data.conversation_id", "data.request_id"),
			"data.agent_id",
		)),
		// An audio event holds a whole call, in base64.
		MaxBody: 128 << 20, RetryWindow: time.Hour, SampleType: "post_call_transcription", Evidence: OfficialSDK,
	})
}
