package verifier_test

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/verifier"
)

const (
	coinbaseBody = `{"id":"checkout-1","eventType":"checkout.payment.success"}`
	// coinbaseSignedHeaders is the list of names, and then their values.
	coinbaseSignedHeaders = "content-type x-event-id.application/json.event-1"
	coinbaseListItem      = "h=content-type x-event-id"
)

var coinbaseTime = time.Unix(1_800_000_000, 0)

// buildHook0Items returns the items t, v0 and v1 for coinbaseBody, from the formula in Coinbase's docs.
func buildHook0Items(signedAt time.Time) (timeItem, v0Item, v1Item string) {
	timestamp := strconv.FormatInt(signedAt.Unix(), 10)
	v0 := mac(sha256.New, "key", timestamp+"."+coinbaseBody)
	v1 := mac(sha256.New, "key", timestamp+"."+coinbaseSignedHeaders+"."+coinbaseBody)
	return "t=" + timestamp, "v0=" + hex.EncodeToString(v0), "v1=" + hex.EncodeToString(v1)
}

func newCoinbaseRequest(body string, items ...string) *verifier.Request {
	return post(body,
		"Content-Type", "application/json", "X-Event-Id", "event-1", "X-Hook0-Signature", strings.Join(items, ","))
}

func TestCoinbaseSignaturesVerifyAndAreRenewed(t *testing.T) {
	later := coinbaseTime.Add(24 * time.Hour)
	timeItem, v0, v1 := buildHook0Items(coinbaseTime)
	laterTimeItem, laterV0, laterV1 := buildHook0Items(later)
	for name, c := range map[string]struct{ sent, renewed []string }{
		"v0":   {[]string{timeItem, v0}, []string{laterTimeItem, laterV0}},
		"v1":   {[]string{timeItem, coinbaseListItem, v1}, []string{laterTimeItem, laterV0, coinbaseListItem, laterV1}},
		"both": {[]string{timeItem, v0, coinbaseListItem, v1}, []string{laterTimeItem, laterV0, coinbaseListItem, laterV1}},
		// Postern must not vouch for headers that it could not verify.
		"invalid v1": {[]string{timeItem, v0, "h=x-event-id", v1}, []string{laterTimeItem, laterV0}},
	} {
		for _, provider := range []string{"coinbase", "coinbase-commerce"} {
			t.Run(provider+"/"+name, func(t *testing.T) {
				checker := verifierFor(t, provider, "key")
				request := newCoinbaseRequest(coinbaseBody, c.sent...)

				envelope, proof, err := judge(checker, request, coinbaseTime)
				require.NoError(t, err)
				assert.Equal(t, "event-1", envelope.ID)
				assert.Equal(t, "checkout.payment.success", envelope.Type)
				assert.Equal(t, "checkout-1", envelope.OrderKey)
				_, err = checker.Verify(request, later)
				require.ErrorContains(t, err, string(verifier.StaleTimestamp))

				checker.Unsign(request.Header, proof.Variant)
				assert.NotRegexp(t, `v[01]=`, request.Header.Get("X-Hook0-Signature"))
				checker.Sign(request, proof.Variant, proof.Keys, later)
				assert.Equal(t, strings.Join(c.renewed, ","), request.Header.Get("X-Hook0-Signature"))
			})
		}
	}
}

func TestCoinbaseRefusesChangedRequests(t *testing.T) {
	timeItem, v0, v1 := buildHook0Items(coinbaseTime)
	changedHeader := newCoinbaseRequest(coinbaseBody, timeItem, coinbaseListItem, v1)
	changedHeader.Header.Set("X-Event-Id", "event-2")
	repeatedHeader := newCoinbaseRequest(coinbaseBody, timeItem, coinbaseListItem, v1)
	repeatedHeader.Header.Add("X-Event-Id", "event-2")
	v1AsV0 := "v0=" + strings.TrimPrefix(v1, "v1=")
	for name, request := range map[string]*verifier.Request{
		"changed body":    newCoinbaseRequest(`{"id":"checkout-2"}`, timeItem, v0, coinbaseListItem, v1),
		"changed time":    newCoinbaseRequest(coinbaseBody, "t=1800000001", v0, coinbaseListItem, v1),
		"changed header":  changedHeader,
		"repeated header": repeatedHeader,
		"missing list":    newCoinbaseRequest(coinbaseBody, timeItem, v1),
		"v1 sent as v0":   newCoinbaseRequest(coinbaseSignedHeaders+"."+coinbaseBody, timeItem, v1AsV0),
	} {
		_, err := verifierFor(t, "coinbase", "key").Verify(request, coinbaseTime)
		assert.Error(t, err, name)
	}
}

func TestCoinbaseCheckoutIDIsNotAnEventID(t *testing.T) {
	envelope := readEnvelope(t, verifierFor(t, "coinbase", "key"), post(coinbaseBody))

	assert.Nil(t, envelope.Keys)
	assert.False(t, envelope.MissingID)
}
