package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestShopifyTopicsWithOneBodyAreBothDelivered(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "shopify")
	const body = `{"id":1001}`
	order := postJSON(
		body,
	).withHeader(
		"X-Shopify-Hmac-Sha256",
		base64MAC(body),
	).withHeader(
		"X-Shopify-Event-Id",
		"action-1",
	)

	for id, topic := range map[string]string{"webhook-1": "orders/create", "webhook-2": "orders/paid"} {
		r := order.withHeader("X-Shopify-Webhook-Id", id).withHeader("X-Shopify-Topic", topic)
		s.expect(accepted, r)
		assert.Equal(t, topic, app.expectBody(r).Header.Get("Postern-Event-Type"))
		s.expect(duplicate, r)
	}
}

func TestTwilioStatusesOfOneMessageAreAllDelivered(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "twilio")

	// Even identical requests can be real.
	for _, status := range []string{"sent", "delivered", "delivered"} {
		r := fromTwilio(s.URL(hookPath), messageStatus(status))
		assert.Equal(t, "accepted", s.send(r).header.Get(outcomeHeader))
		assert.Equal(t, status, app.expectBody(r).Header.Get("Postern-Event-Type"))
	}
}

func TestWooCommerceEventsInOneSecondAreBothDelivered(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "woocommerce")

	for _, body := range []string{`{"id":1}`, `{"id":2}`} {
		r := postJSON(body).
			withHeader("X-WC-Webhook-Signature", base64MAC(body)).
			withHeader("X-WC-Webhook-Topic", "order.created").
			withHeader("X-WC-Webhook-Delivery-ID", "one-for-the-whole-second")
		s.expect(accepted, r)
		app.expectBody(r)
	}
}

func TestGitHubRedeliveryIsNotDelivered(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "github", "concurrency 1")
	first := fromGitHub("delivery-1", `{"ref":"main"}`)
	s.expect(accepted, first)
	app.expectBody(first)

	s.expect(duplicate, first)

	// The ID is not signed, so neither it nor the body alone makes a duplicate.
	for _, r := range []request{fromGitHub("delivery-1", `{"ref":"other"}`), fromGitHub("delivery-2", `{"ref":"main"}`)} {
		s.expect(accepted, r)
		assert.Equal(t, r.header.Get("X-GitHub-Delivery"), app.expectBody(r).Header.Get("Postern-Event-Id"))
	}
}

func TestMailgunTokenIsGoodForOneBody(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "mailgun", "concurrency 1")
	now := time.Now()
	genuine, forged := fromMailgun("token1", "event1", now), fromMailgun("token1", "forged", now)
	s.expect(accepted, genuine)
	app.expectBody(genuine)
	s.logged(match{"msg": "event delivered", "event_id": "event1"})

	s.expect("401 signature_mismatch", forged)
	s.expect(duplicate, genuine)
	s.stop()
	s.restart()
	s.expect("401 signature_mismatch", forged)

	// A retry under a new token uses that one up too.
	s.expect(duplicate, fromMailgun("token2", "event1", now))
	s.expect("401 signature_mismatch", fromMailgun("token2", "forged", now))

	next := fromMailgun("token3", "event2", now)
	s.expect(accepted, next)
	app.expectBody(next)
}
