package verifier

import (
	"time"
)

func init() {
	Register(&Provider{
		Name:    "figma",
		Schemes: schemes(tokenInBody(JSON("passcode"))),
		Fields: orderedBy(
			withSearchFields(noID(JSON("event_type")), JSON("file_key"), "comment_id", "version_id"),
		),
		RetryWindow: 4 * time.Hour,
		SampleType:  "FILE_UPDATE",
		Evidence:    OfficialDocs,
	})
}
