package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSlackChallengeIsEchoedOnlyIfSigned(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "slack")
	challenge := postJSON(`{"type":"url_verification","challenge":"echo-me"}`)

	s.expect("401 missing_header", challenge)
	for range 2 {
		s.expect(`200 {"challenge":"echo-me"}`, fromSlack(challenge, time.Now()))
	}

	s.expectNoEvents(app)
}

func TestZoomValidationIsAnsweredOnlyIfSigned(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "zoom")
	const body = `{"event":"endpoint.url_validation","payload":{"plainToken":"sign-me"}}`
	now := unixText(time.Now())
	timed := postJSON(body).withHeader("X-Zm-Request-Timestamp", now)

	s.expect("401 missing_header", postJSON(body))
	s.expect("401 signature_mismatch", timed.withHeader("X-Zm-Signature", "v0="+hexMAC("something else")))
	s.expect(`200 {"plainToken":"sign-me","encryptedToken":"`+hexMAC("sign-me")+`"}`,
		timed.withHeader("X-Zm-Signature", "v0="+hexMAC("v0:"+now+":"+body)))

	s.expectNoEvents(app)
}

func TestMetaChallengeNeedsTheVerifyToken(t *testing.T) {
	t.Parallel()
	const check = hookPath + "?hub.mode=subscribe&hub.challenge=1158201444&hub.verify_token="
	s, app := startProvider(t, "meta", "verify_token {env."+string(otherSecret)+"}")

	s.expect("200 1158201444", get(check+otherSecret.value()))
	for _, wrong := range []string{"", "wrong", mainSecret.value()} {
		s.expect("403 ", get(check+wrong))
	}
	s.expect("405 method_not_allowed", get(hookPath))

	s.expectNoEvents(app)
}

func TestWooCommercePingIsTheOnlyUnsignedRequestTaken(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "woocommerce")

	s.expect("200 ", postForm("webhook_id=12"))
	s.expect("401 missing_header", postForm("webhook_id=12&status=paid"))

	s.expectNoEvents(app)
}

func TestIntercomMayCheckTheURLWithHEAD(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "intercom")

	s.expect("200 ", request{method: http.MethodHead, path: hookPath, header: http.Header{}})
	s.expect("405 method_not_allowed", get(hookPath))

	s.expectNoEvents(app)
}

func TestNotionTokenIsShownByStatusAlone(t *testing.T) {
	t.Parallel()
	const token = "secret_offeredByNotion"
	s, app := startProvider(t, "notion")

	s.expect("200 ", postJSON(`{"verification_token":"`+token+`"}`))

	s.logged(match{"msg": "handshake answered"})
	assert.Contains(t, s.postern("status"), token)
	// It is only an offer until the operator puts it in the config.
	const body = `{"id":"event-1","type":"page.created"}`
	s.expect("401 signature_mismatch", postJSON(body).withHeader("X-Notion-Signature", "sha256="+hexMACBy(token, body)))
	s.expectNoEvents(app)
	s.stop()
	assert.NotContains(t, s.Log.String(), token)
	assert.Empty(t, filesContaining(t, s.DataDir(), token))
}

func TestStandardWebhooksChallengeIsAnsweredUnderADerivedKey(t *testing.T) {
	t.Parallel()
	s, app := startProviderWith(t, "standard-webhooks", standardSecret)
	derived := mac(sha256.New, mainSecret.value(), "wev-v1")

	a := s.expect("204 ", postJSON(`{"type":"never.processed"}`).withHeader("Webhook-Challenge", "prove-it"))

	require.Equal(t, "v1,"+base64.StdEncoding.EncodeToString(mac(sha256.New, string(derived), "prove-it")),
		a.header.Get("Webhook-Challenge-Response"))
	s.expectNoEvents(app)
}

func TestXeroIntentToReceive(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "xero")
	intent := fromXero(`{"events":[],"firstEventSequence":0,"lastEventSequence":0,"entropy":"ABC"}`)

	s.expect("200 ", intent)
	assert.Equal(
		t,
		http.StatusUnauthorized,
		s.send(intent.withHeader("X-Xero-Signature", base64MAC("something else"))).code,
	)

	s.expectNoEvents(app)
}

func TestBitbucketMayTestTheConnectionUnsigned(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "bitbucket")
	r := postJSON(`{"test": true}`)

	assert.Equal(t, http.StatusOK, s.send(r.withHeader("X-Event-Key", "diagnostics:ping")).code)
	s.expect("401 missing_header", r.withHeader("X-Event-Key", "repo:push"))

	s.expectNoEvents(app)
}

func TestChallengeBasicAsksForTheCredentials(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "twilio", "challenge_basic")
	r := fromTwilio(s.URL(hookPath), messageStatus("sent"))

	assert.Equal(t, `Basic realm="webhooks"`, s.expect("401 missing_credentials", r).header.Get("WWW-Authenticate"))
	s.expectNoEvents(app)

	s.expect("200 <Response/>", r.withHeader("Authorization", "Basic dTpw"))
	assert.Equal(t, "Basic dTpw", app.next().Header.Get("Authorization"))
}
