package e2e

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/url"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newPaystackRequest(body string) request {
	signature := hex.EncodeToString(mac(sha512.New, mainSecret.value(), body))
	return postJSON(body).withHeader("X-Paystack-Signature", signature)
}

func newVonageRequest(status string) request {
	body := fmt.Sprintf(`{"uuid":"1","conversation_uuid":"CON-1","status":%q}`, status)
	return postJSON(body).withHeader("Authorization", "Bearer "+jwtFor(body, "payload_hash"))
}

func newGitHubFormRequest(deliveryID, payload string) request {
	return fromGitHub(deliveryID, "payload="+url.QueryEscape(payload)).withHeader("Content-Type", formType)
}

func newGiteaPush(deliveryID, commit string) request {
	body := fmt.Sprintf(`{"ref":"refs/heads/main","after":%q}`, commit)
	return postJSON(body).
		withHeader("X-Gitea-Signature", hexMAC(body)).
		withHeader("X-Gitea-Delivery", deliveryID).
		withHeader("X-Gitea-Event", "push")
}

func newPayPalRequest(t *testing.T, key *rsa.PrivateKey, transmissionID, eventType string) request {
	t.Helper()
	body := fmt.Sprintf(`{"id":"WH-1","event_type":%q}`, eventType)
	sentAt := time.Now().UTC().Format(time.RFC3339)
	message := fmt.Appendf(
		nil,
		"%s|%s|%s|%d",
		transmissionID,
		sentAt,
		mainSecret.value(),
		crc32.ChecksumIEEE([]byte(body)),
	)
	digest := sha256.Sum256(message)
	signature, err := rsa.SignPKCS1v15(rand.Reader, key, crypto.SHA256, digest[:])
	require.NoError(t, err)
	return postJSON(body).
		withHeader("Paypal-Transmission-Id", transmissionID).
		withHeader("Paypal-Transmission-Time", sentAt).
		withHeader("Paypal-Transmission-Sig", base64.StdEncoding.EncodeToString(signature)).
		withHeader("Paypal-Cert-Url", "https://api.paypal.com/v1/notifications/certs/CERT-1")
}

func TestTheAppsRefusalReachesAProviderThatActsOnIt(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, provider string
		inline, queued request
	}{
		{
			"approval event", "paystack",
			newPaystackRequest(`{"event":"transferrequest.approval-required","data":{}}`),
			newPaystackRequest(`{"event":"transfer.success"}`),
		},
		{
			"approval without an event", "paystack",
			newPaystackRequest(`{"reference":"1","amount":100}`),
			newPaystackRequest(`{"event":"transfer.success"}`),
		},
		{"unanswered call", "vonage", newVonageRequest("unanswered"), newVonageRequest("completed")},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s, app := startProvider(t, c.provider)
			app.answerAll(http.StatusBadRequest)

			assert.Equal(t, http.StatusBadRequest, s.send(c.inline).code)
			app.expectBody(c.inline)
			s.expect(accepted, c.queued)
		})
	}
}

func TestGitHubFormIsSearchableAndDeliveredUnchanged(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "github")
	push := newGitHubFormRequest("1", `{"ref":"refs/heads/main","after":"abc","repository":{"full_name":"a/b"}}`)

	s.expect(accepted, push)

	app.expectBody(push)
	assert.Equal(t, []string{"1"}, s.list("--object", "abc").ids())
	assert.Equal(t, []string{"1"}, s.list("--object", "a/b").ids())
	s.expect(duplicate, push)
}

func TestEventsOfOneSequenceAreDeliveredInOrder(t *testing.T) {
	t.Parallel()
	newUpdate := func(updateID, chatID int) request {
		body := fmt.Sprintf(`{"update_id":%d,"message":{"chat":{"id":%d}}}`, updateID, chatID)
		return postJSON(body).withHeader("X-Telegram-Bot-Api-Secret-Token", mainSecret.value())
	}
	newJob := func(action string, jobID int) request {
		body := fmt.Sprintf(`{"action":%q,"workflow_job":{"id":%d}}`, action, jobID)
		return fromGitHub(fmt.Sprint(action, jobID), body).withHeader("X-GitHub-Event", "workflow_job")
	}
	newShopifyEvent := func(topic, body string) request {
		return postJSON(body).withHeader("X-Shopify-Topic", topic).withHeader("X-Shopify-Hmac-Sha256", base64MAC(body))
	}
	for _, c := range []struct {
		name, provider, option   string
		first, second, unrelated request
	}{
		{"chat", "telegram", "", newUpdate(1, 10), newUpdate(2, 10), newUpdate(3, 11)},
		{"job", "github", "", newJob("queued", 1), newJob("completed", 1), newJob("queued", 2)},
		{
			"order", "shopify", "",
			newShopifyEvent("orders/create", `{"id":1}`),
			newShopifyEvent("orders/edited", `{"order_edit":{"id":2,"order_id":1}}`),
			newShopifyEvent("products/update", `{"id":1}`),
		},
		{
			"order_by in a form", "github", "order_by sender.id",
			newGitHubFormRequest("1", `{"ref":"a","sender":{"id":1}}`),
			newGitHubFormRequest("2", `{"ref":"b","sender":{"id":1}}`),
			newGitHubFormRequest("3", `{"ref":"a","sender":{"id":2}}`),
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s, app := startProvider(t, c.provider, c.option)
			app.hold()
			require.Equal(t, http.StatusOK, s.send(c.first).code)
			first := app.expectBody(c.first)

			require.Equal(t, http.StatusOK, s.send(c.second).code)
			require.Equal(t, http.StatusOK, s.send(c.unrelated).code)
			app.expectBody(c.unrelated).finish()
			first.finish()

			second := app.expectBody(c.second)
			assert.NotContains(t, second.alongside, first.id)
			second.finish()
		})
	}
}

func TestPayPalEventsWithOneIDAndDifferentTypesAreAllDelivered(t *testing.T) {
	t.Parallel()
	app, s := startApp(t), newServer(t)
	key := serveKeys(t, s)
	s.start(block("postern "+hookPath+" paypal", mainSecret.option(), app.target()))

	for _, eventType := range []string{"PAYMENT.CAPTURE.COMPLETED", "PAYMENT.CAPTURE.REFUNDED"} {
		original := newPayPalRequest(t, key, "original-"+eventType, eventType)
		s.expect(accepted, original)
		app.expectBody(original)
		s.expect(duplicate, newPayPalRequest(t, key, "retry-"+eventType, eventType))
	}
}

func TestMollieJoinedSignaturesAreAccepted(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "mollie")
	const body = `{"id":"event_1","type":"payment-link.paid"}`
	signature := "sha256=" + hexMAC(body)
	event := postJSON(body).withHeader("X-Mollie-Signature", "sha256="+hexMACBy("previous", body)+", "+signature)

	s.expect(accepted, event)

	assert.Equal(t, signature, app.expectBody(event).Header.Get("X-Mollie-Signature"))
}

func TestCoinbaseEventsReachTheAppWithBothSignatures(t *testing.T) {
	t.Parallel()
	const body = `{"id":"checkout-1","eventType":"checkout.payment.success"}`
	formatSignature := func(timestamp string) string {
		v0 := hexMAC(timestamp + "." + body)
		v1 := hexMAC(timestamp + ".content-type x-event-id.application/json.event-1." + body)
		return fmt.Sprintf("t=%s,v0=%s,h=content-type x-event-id,v1=%s", timestamp, v0, v1)
	}
	for _, provider := range []string{"coinbase", "coinbase-commerce"} {
		t.Run(provider, func(t *testing.T) {
			t.Parallel()
			s, app := startProvider(t, provider)
			sentAt := unixText(time.Now().Add(-time.Minute))
			event := postJSON(
				body,
			).withHeader(
				"X-Event-Id",
				"event-1",
			).withHeader(
				"X-Hook0-Signature",
				formatSignature(sentAt),
			)

			s.expect(accepted, event)

			signature := app.expectBody(event).Header.Get("X-Hook0-Signature")
			renewedAt := regexp.MustCompile(`\d+`).FindString(signature)
			assert.NotEqual(t, sentAt, renewedAt)
			assert.Equal(t, formatSignature(renewedAt), signature)
			s.expect(duplicate, event)
		})
	}
}

func TestGiteaRedeliveryIsDroppedOnlyUnderOncePerObject(t *testing.T) {
	t.Parallel()
	for option, expected := range map[string]string{"": accepted, "once_per_object push": duplicate} {
		s, _ := startProvider(t, "gitea", option)
		s.expect(accepted, newGiteaPush("1", "old"))
		s.expect(accepted, newGiteaPush("2", "new"))

		s.expect(expected, newGiteaPush("3", "old"))
	}
}

func TestRefusalOfAnEmptyBodyNamesTheOption(t *testing.T) {
	t.Parallel()
	for provider, option := range map[string]string{"custom": "header X-Signature", "cal-com": ""} {
		s, _ := startProvider(t, provider, option)
		signature := hexMAC("")
		empty := postJSON("").withHeader("X-Signature", signature).withHeader("X-Cal-Signature-256", signature)

		s.expect("400 missing_body", empty)

		assert.Contains(t, fmt.Sprint(s.logged(match{"reason": "missing_body"})), "option empty_body", provider)
	}
}
