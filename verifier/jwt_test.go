package verifier_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/caddy-postern/postern/verifier"
)

func b64url(data []byte) string { return base64.RawURLEncoding.EncodeToString(data) }

// token is made without the library that the product uses.
func token(header, claims string, sign func(input string) []byte) string {
	input := b64url([]byte(header)) + "." + b64url([]byte(claims))
	return input + "." + b64url(sign(input))
}

func hs256(key, claims string) string {
	return token(`{"alg":"HS256"}`, claims, func(input string) []byte { return mac(sha256.New, key, input) })
}

func signRSA(t testing.TB) func(string) []byte {
	return func(input string) []byte {
		sum := sha256.Sum256([]byte(input))
		signature, err := rsa.SignPKCS1v15(nil, rsaKey(), crypto.SHA256, sum[:])
		require.NoError(t, err)
		return signature
	}
}

func TestPubSubKeysAreFetchedOnce(t *testing.T) {
	h := startHost(t, "", tomorrow)
	h.answer = func(w http.ResponseWriter, _ *http.Request) {
		assert.NoError(t, json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: rsaKey().Public(), KeyID: "real"}}}))
	}
	checker, err := verifier.New(lookup(t, "google-pubsub"), verifier.Options{Client: h.client, Settings: map[string][]string{"service_accounts": {"ours@example.com"}}})
	require.NoError(t, err)
	push := func(keyID string, changes ...string) error {
		claims := fmt.Sprintf(`{"iss":"accounts.google.com","aud":"https://shop.example/hook","email":"ours@example.com","email_verified":true,"exp":%d}`, tomorrow.Unix())
		bearer := token(`{"alg":"RS256","kid":"`+keyID+`"}`, strings.NewReplacer(changes...).Replace(claims), signRSA(t))
		_, _, err := judge(checker, post(`{"message":{"messageId":"1"}}`, "Authorization", "Bearer "+bearer), time.Now())
		return err
	}

	require.ErrorContains(t, push("real", "ours@", "theirs@"), "not under service_accounts")
	require.ErrorContains(t, push("real", "true", "false"), "not verified")
	require.ErrorContains(t, push("real", "shop.", "other."), "audience")
	require.ErrorContains(t, push("../x"), "names no key")
	assert.Empty(t, h.asked)

	require.NoError(t, push("real"))
	require.ErrorContains(t, push("real", `"exp"`, `"other"`), "no expiry")
	for i := range 20 {
		require.ErrorContains(t, push(fmt.Sprint("unknown", i)), "not one that the provider uses")
	}
	require.NoError(t, push("real"))
	assert.Equal(t, "www.googleapis.com/oauth2/v3/certs", <-h.asked)
	assert.Empty(t, h.asked)
}

func TestPlaidKeysAreFetchedWithTheAPISecret(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	h := startHost(t, "", tomorrow)
	h.answer = func(w http.ResponseWriter, r *http.Request) {
		var asked map[string]string
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&asked))
		if r.Method != http.MethodPost || asked["client_id"] != "client" || asked["secret"] != "present-secret" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		jwk, err := json.Marshal(jose.JSONWebKey{Key: key.Public(), KeyID: asked["key_id"]})
		assert.NoError(t, err)
		fmt.Fprintf(w, `{"key":{"expired_at":%s,%s}`, map[bool]string{true: "1600000000", false: "null"}[asked["key_id"] == "expired"], jwk[1:])
	}
	receive := func(keyID, body string, secrets ...verifier.Secret) error {
		checker, err := verifier.New(lookup(t, "plaid"), verifier.Options{
			Client: h.client, Secrets: secrets, Settings: map[string][]string{"client_id": {"client"}, "environment": {"sandbox"}},
		})
		require.NoError(t, err)
		claims := fmt.Sprintf(`{"iat":1,"request_body_sha256":"%x"}`, sha256.Sum256([]byte("{}")))
		header := token(`{"alg":"ES256","kid":"`+keyID+`"}`, claims, func(input string) []byte {
			sum := sha256.Sum256([]byte(input))
			r, s, err := ecdsa.Sign(rand.Reader, key, sum[:])
			require.NoError(t, err)
			return append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...)
		})
		_, _, err = judge(checker, post(body, "Plaid-Verification", header), time.Now())
		return err
	}
	revoked, present := verifier.Secret{Value: "revoked-secret"}, verifier.Secret{Value: "present-secret"}

	err = receive("real", "{}", revoked)
	require.ErrorContains(t, err, "busy: the signing key could not be fetched: sandbox.plaid.com answered 400")
	assert.NotContains(t, err.Error(), revoked.Value)
	require.NoError(t, receive("real", "{}", revoked, present))
	require.ErrorContains(t, receive("real", "[]", present), "not the hash of this body")
	require.ErrorContains(t, receive("expired", "{}", present), "not one that the provider uses")
	assert.Len(t, h.asked, 3)
	assert.Equal(t, "sandbox.plaid.com/webhook_verification_key/get", <-h.asked)
}

func TestAProvidersOwnKeyNeedsAnAllowList(t *testing.T) {
	for _, c := range []struct {
		provider, cause string
		settings        map[string][]string
	}{
		{"google-pubsub", "needs the option service_accounts", nil},
		{"wise", "needs the option subscriptions", nil},
		{"app-store", "needs the option bundle_id", nil},
		{"app-store", "needs the option environment", map[string][]string{"bundle_id": {"a"}}},
		{"app-store", "must be Production or Sandbox", map[string][]string{"bundle_id": {"a"}, "environment": {"Xcode"}}},
		{"app-store", "needs the option app_apple_id", map[string][]string{"bundle_id": {"a"}, "environment": {"Production"}}},
	} {
		_, err := verifier.New(lookup(t, c.provider), verifier.Options{Settings: c.settings})
		require.ErrorContains(t, err, c.cause)
	}

	wise := verifierFor(t, "wise", pkcs8(t, rsaKey()), "subscriptions", "ours")
	for subscription, passes := range map[string]bool{"ours": true, "theirs": false} {
		body := `{"subscription_id":"` + subscription + `"}`
		_, _, err := judge(wise, post(body, "X-Signature-SHA256", b64(signRSA(t)(body))), time.Now())
		assert.Equal(t, passes, err == nil, subscription)
	}
}

func TestAppStoreNotifications(t *testing.T) {
	provider := lookup(t, "app-store")
	account := accountAt(t, "app-store")
	account.Settings = map[string][]string{"bundle_id": {"ours"}, "environment": {"Production", "Sandbox"}, "app_apple_id": {"7"}}
	apple, err := account.Signer(provider)
	require.NoError(t, err)
	notification := func(members string) *verifier.Request {
		request := post(`{"signedPayload":"e30.` + b64url([]byte(`{"notificationUUID":"1","notificationType":"SUBSCRIBED",`+members+`}`)) + `."}`)
		require.NoError(t, apple.SignAsProvider(request, time.Now()))
		return request
	}
	for members, passes := range map[string]bool{
		`"data":{"bundleId":"ours","environment":"Production","appAppleId":7}`:        true,
		`"data":{"bundleId":"ours","environment":"Production","appAppleId":8}`:        false,
		`"data":{"bundleId":"ours","environment":"Production"}`:                       false,
		`"summary":{"bundleId":"ours","environment":"Sandbox"}`:                       true,
		`"externalPurchaseToken":{"bundleId":"ours","externalPurchaseId":"SANDBOX1"}`: true,
		`"externalPurchaseToken":{"bundleId":"ours","externalPurchaseId":"1"}`:        false,
		`"data":{}`: false,
	} {
		_, _, err := judge(apple, notification(members), time.Now())
		assert.Equal(t, passes, err == nil, "%s: %v", members, err)
	}

	request := notification(`"subtype":"RESUBSCRIBE","data":{"bundleId":"ours","environment":"Sandbox","signedTransactionInfo":"` +
		hs256("", `{"transactionId":"2","originalTransactionId":"1"}`) + `"}`)
	envelope, _, err := judge(apple, request, time.Now())
	require.NoError(t, err)
	assert.Equal(t, []string{"SUBSCRIBED.RESUBSCRIBE", "2", "1"}, []string{envelope.Type, envelope.ObjectID, envelope.OrderKey})

	underApplesRoot, err := verifier.New(provider, verifier.Options{Settings: account.Settings})
	require.NoError(t, err)
	_, _, err = judge(underApplesRoot, request, time.Now())
	require.ErrorContains(t, err, "do not lead to the provider's root")
}

func TestARenewedTokenKeepsItsOtherClaims(t *testing.T) {
	checker, successor := verifierFor(t, "monday", "short"), verifierFor(t, "monday", "next")
	request, later := post("{}", "Authorization", hs256("short", `{"accountId":7,"iat":1000,"exp":1300}`)), time.Unix(90_000, 0)
	proof, err := checker.Verify(request, time.Unix(1000, 0).Add(30*time.Minute))
	require.NoError(t, err, "its last retry may have its first token")
	_, err = checker.Verify(request, later)
	require.ErrorContains(t, err, string(verifier.StaleTimestamp))

	checker.Unsign(request.Header, proof.Variant)
	assert.True(t, strings.HasSuffix(request.Header.Get("Authorization"), "."), "what is stored has no signature")
	successor.Sign(request, proof.Variant, successor.Keys(), later)

	parts := strings.Split(request.Header.Get("Authorization"), ".")
	assert.Equal(t, b64url(mac(sha256.New, "next", parts[0]+"."+parts[1])), parts[2])
	claims, err := base64.RawURLEncoding.DecodeString(parts[1])
	require.NoError(t, err)
	assert.JSONEq(t, `{"accountId":7,"iat":90000,"exp":90300}`, string(claims))
}

func TestOnlyAFreshVonageGETNeedsNoHash(t *testing.T) {
	checker, now := verifierFor(t, "vonage", "key"), time.Unix(1000, 0)
	request := post("", "Authorization", "Bearer "+hs256("key", `{"iat":1000}`))
	request.Method = http.MethodGet
	envelope, _, err := judge(checker, request, now)
	require.NoError(t, err)
	assert.True(t, envelope.Synchronous)
	_, _, err = judge(checker, request, now.Add(time.Hour))
	require.ErrorContains(t, err, string(verifier.StaleTimestamp))
	request.Body = []byte("{}")
	_, _, err = judge(checker, request, now)
	require.ErrorContains(t, err, "not the hash of this body")
}

func TestCustomJWTClaims(t *testing.T) {
	provider, err := (&verifier.Custom{Header: "X-Token", Algorithm: "jwt-hs256", Issuer: []string{"acme"}, Audience: []string{"shop"}}).Provider()
	require.NoError(t, err)
	checker, err := verifier.New(provider, verifier.Options{Secrets: []verifier.Secret{{Value: "key"}}})
	require.NoError(t, err)
	assert.Contains(t, provider.SecretHeaders(), "X-Token", "with no hash of the body, it passes with any")
	for change, cause := range map[string]string{
		`["aud",["other","shop"]]`: "", `["exp",900.5]`: "", `["aud","other"]`: "another audience", `["iss","other"]`: "issuer",
		`["exp",600]`: "stale_timestamp", `["nbf",1400]`: "stale_timestamp", `["exp","never"]`: "not a time",
	} {
		claims, err := sjson.SetRaw(`{"iss":"acme","aud":"shop"}`, gjson.Get(change, "0").String(), gjson.Get(change, "1").Raw)
		require.NoError(t, err)
		_, _, err = judge(checker, post("{}", "X-Token", hs256("key", claims)), time.Unix(1000, 0))
		if cause == "" {
			require.NoError(t, err, change)
		} else {
			require.ErrorContains(t, err, cause, change)
		}
	}
}
