package verifier

import (
	"net/http"
	"regexp"
)

// offeredSecret keeps untrusted input from being shown to the operator, unless it has a secret's format.
var offeredSecret = regexp.MustCompile(`^[\w-]{8,200}$`)

func init() {
	Register(&Provider{
		Name:    "notion",
		Schemes: schemes(bodyHMAC("X-Notion-Signature", "sha256=", Hex)),
		Fields: orderedBy(
			withSearchFields(signedID("id", "type"), JSON("entity.id"), "data.parent.id", "workspace_id"),
		),
		// The secret itself comes in the first request, which nothing can verify.
		Greet: func(h *Handshake) *Reply {
			token := h.JSON("verification_token")
			if h.Method == http.MethodPost && offeredSecret.MatchString(token) {
				return &Reply{
					Status: http.StatusOK,
					Offer:  token,
					Note:   "a verification token was offered; `caddy postern status` shows it",
				}
			}
			return nil
		},
		RetryWindow: day,
		SampleType:  "page.created",
		Handshake:   "offers the secret",
		Evidence:    OfficialSDK,
	})
}
