package verifier

import (
	"bytes"
	"net/http"
)

func init() { Register(gitea("gitea", "X-Gitea")) }

// giteaPayload is what Gitea signs: the JSON, wherever the hook's settings put it.
var giteaPayload = computedBytes(func(v *View) []byte {
	if hasGiteaParameter(v) {
		return openGitea(v)
	}
	return v.SignedBody()
})

func hasGiteaParameter(v *View) bool { return v.Method == http.MethodGet || v.IsForm() }

func openGitea(v *View) []byte {
	if hasGiteaParameter(v) {
		return formOrQueryField(payloadField).Bytes(v)
	}
	return v.Body
}

func gitea(name, family string) *Provider {
	overPayload := func(s *Scheme) { s.Message = []Field{giteaPayload} }
	scheme := bodyHMAC(family+"-Signature", "", Hex).With(overPayload)
	scheme.Companions = schemes(
		bodyHMAC("X-Gitea-Signature", "", Hex).With(overPayload),
		bodyHMAC("X-Gogs-Signature", "", Hex).With(overPayload),
		hubSHA256.With(overPayload),
		hubSHA1.With(overPayload),
	)
	// Anything beside the payload would reach the app unsigned.
	scheme.Screen = func(v *View) *Refusal {
		alone := true
		if v.Method == http.MethodGet {
			alone = len(v.Body) == 0 && len(v.Query()[payloadField]) == 1
		} else if v.IsForm() {
			alone = hasPayloadField(v) && !bytes.ContainsAny(v.Body, "&;")
		}
		if !alone {
			return newRefusal(SignatureMismatch, "the request holds more than the one payload that is signed")
		}
		return nil
	}
	return &Provider{
		Name: name, Schemes: schemes(scheme), Methods: []string{http.MethodGet}, Wrapping: Wrapping{Open: openGitea},
		Fields: withOrderKey(
			withSearchFields(
				Fields{
					ID:      Header(family + "-Delivery"),
					Content: giteaPayload,
					Type:    Header(family + "-Event"),
				},
				JSON("pull_request.id", "issue.id", "release.id", "after"),
				"repository.full_name", "pull_request.html_url", "issue.html_url",
			),
			newForgeOrderKey(Header(family+"-Event")),
		),
		// Redeliver copies the payload to a new task with its own ID, and no header names the original.
		RedeliveryHasNewID: true,
		SampleType:         "push", Evidence: OfficialDocs,
	}
}
