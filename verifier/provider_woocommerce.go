package verifier

import (
	"net/http"
	"regexp"
)

var wooCommercePing = regexp.MustCompile(`^webhook_id=\d+$`)

func init() {
	Register(&Provider{
		Name:    "woocommerce",
		Schemes: schemes(bodyHMAC("X-WC-Webhook-Signature", "", Base64)),
		// Events in one second share their delivery ID, and WooCommerce never retries.
		Fields: withOrderKey(
			withSearchFields(
				noID(Header("X-WC-Webhook-Topic")),
				JSON("id"),
				"number", "customer_id", "transaction_id",
			),
			qualifyID(JSON("id"), omitValues(selectSegment(Header("X-WC-Webhook-Topic"), ".", 0), "order")),
		),
		Greet: func(h *Handshake) *Reply {
			if h.Method == http.MethodPost && wooCommercePing.Match(h.Body) {
				return emptyOK
			}
			return nil
		},
		SampleType: "order.created", Handshake: "unsigned ping", Evidence: OfficialDocs,
	})
}
