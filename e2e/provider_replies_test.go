package e2e

import (
	"encoding/hex"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestProvidersGetTheAcknowledgementTheyRequire(t *testing.T) {
	t.Parallel()
	adyen := postJSON(fmt.Sprintf(`{"notificationItems":[{"NotificationRequestItem":{
		"pspReference":"PSP1","merchantAccountCode":"Shop","merchantReference":"order-1",
		"amount":{"value":1000,"currency":"EUR"},"eventCode":"AUTHORISATION","success":"true",
		"additionalData":{"hmacSignature":%q}}}]}`, base64MAC("PSP1::Shop:order-1:1000:EUR:AUTHORISATION:true")))
	for _, c := range []struct {
		provider, secret, option   string
		request                    request
		answer, contentType, again string
	}{
		{
			provider: "adyen", secret: hex.EncodeToString([]byte(mainSecret.value())), request: adyen,
			answer: "200 [accepted]", contentType: "text/plain", again: "duplicate",
		},
		{
			provider: "discord", secret: discordPublicKey(),
			request: fromDiscord(`{"type":1,"event":{"type":"ENTITLEMENT_CREATE","timestamp":"2026-01-01T00:00:00.000001"}}`),
			answer:  "204 ", again: "duplicate", contentType: "application/json",
		},
		{
			provider: "xero", secret: mainSecret.value(),
			request: fromXero(`{"events":[{"resourceId":"1","eventCategory":"INVOICE","eventType":"CREATE"}],"firstEventSequence":1,"lastEventSequence":1}`),
			answer:  "200 ", again: "duplicate",
		},
		{
			provider: "twilio", secret: mainSecret.value(), option: "public_url " + publicOrigin,
			request: fromTwilio(publicOrigin+hookPath, messageStatus("sent")),
			answer:  "200 <Response/>", contentType: "text/xml", again: "accepted",
		},
	} {
		t.Run(c.provider, func(t *testing.T) {
			t.Parallel()
			s, app := startProviderWith(t, c.provider, c.secret, c.option)

			for _, outcome := range []string{"accepted", c.again} {
				header := s.expect(c.answer, c.request).header
				assert.Equal(t, outcome, header.Get(outcomeHeader))
				assert.Equal(t, c.contentType, header.Get("Content-Type"))
				assert.NotEmpty(t, header.Get("Postern-Request-Id"))
			}

			app.expectBody(c.request)
		})
	}
}

func TestRequestsThatNeedTheAppsAnswerGetItEachTime(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		provider, secret, option string
		request                  request
	}{
		{"slack", mainSecret.value(), "", fromSlack(postForm("command=%2Fdeploy&text=now"), time.Now())},
		{"discord", discordPublicKey(), "", fromDiscord(`{"type":2,"id":"1"}`)},
		{"twilio", mainSecret.value(), "public_url " + publicOrigin, fromTwilio(publicOrigin+hookPath, url.Values{"CallStatus": {"ringing"}})},
	} {
		t.Run(c.provider, func(t *testing.T) {
			t.Parallel()
			s, app := startProviderWith(t, c.provider, c.secret, c.option, "events something.else")

			for range 2 {
				s.expect(fromApp, c.request)
				app.expectBody(c.request)
			}
		})
	}
}

func TestStripeDecisionsAndHubSpotCardsGoInline(t *testing.T) {
	t.Parallel()
	s, _ := startQueue(t)
	for _, kind := range []string{
		"v1.issuing_authorization.request", "v1.delegated_checkout.finalize_checkout",
		"v1.delegated_checkout.customize_checkout", "delegated_commerce.product_price_availability",
	} {
		s.expect(fromApp, newEvent("evt_1").ofType(kind).request())
		s.expect(fromApp, signedRequest(fmt.Appendf(nil, `{"type":%q}`, kind)))
	}

	s, _ = startProvider(t, "hubspot")
	card, now := hookPath+"?userId=1", fmt.Sprint(time.Now().UnixMilli())
	s.expect(
		fromApp,
		get(
			card,
		).withHeader(
			"X-HubSpot-Request-Timestamp",
			now,
		).withHeader(
			"X-HubSpot-Signature-v3",
			base64MAC("GET"+s.URL(card)+now),
		),
	)
}
