package verifier

import (
	"fmt"
)

var dropboxSignType = JSON("event.event_type")

// Only the time and the type are signed, and two real events can share both. The window is past
// the 3 days of retries, and is there because a captured hash would otherwise fit any body for ever.
func init() {
	Register(&Provider{
		Name: "dropbox-sign",
		Schemes: []Scheme{{
			InBody: jsonFields("event.event_hash"), Encoding: Hex, Time: JSON("event.event_time"), Window: 5 * day,
			Message: []Field{Timestamp, dropboxSignType}, OpenBody: true, Algorithm: hmacSHA256,
		}},
		Wrapping: Wrapping{Open: postedField("json").Bytes, Close: closeDropboxSign},
		Fields: orderedBy(withSearchFields(
			noID(dropboxSignType),
			JSON("signature_request.signature_request_id", "template.template_id"),
			"event.event_metadata.related_signature_id",
		)),
		Acknowledgement: newTextReply("Hello API Event Received"),
		RetryWindow:     3 * day,
		SampleBody:      `{"event":{"event_time":"0","event_hash":""}}`,
		SampleType:      "signature_request_sent",
		Evidence:        OfficialSDK,
	})
}

func closeDropboxSign(r *Request) {
	const boundary = "postern-sample"
	r.Header.Set("Content-Type", "multipart/form-data; boundary="+boundary)
	r.Body = fmt.Appendf(
		nil,
		"--%s\r\nContent-Disposition: form-data; name=\"json\"\r\n\r\n%s\r\n--%[1]s--\r\n",
		boundary,
		r.Body,
	)
}
