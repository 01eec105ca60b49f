package verifier_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/verifier"
)

func TestATimeInTheBodyIsRenewedAndNothingElse(t *testing.T) {
	sent := time.Unix(1_800_000_000, 0)
	mailgun := func(template string) func(time.Time, string) string {
		return func(at time.Time, key string) string {
			seconds := fmt.Sprint(at.Unix())
			return strings.NewReplacer("<time>", seconds, "<mac>", hex.EncodeToString(mac(sha256.New, key, seconds+"tok"))).Replace(template)
		}
	}
	part := func(name, value string) string {
		return "--b\r\nContent-Disposition: form-data; name=\"" + name + "\"\r\n\r\n" + value + "\r\n"
	}
	for name, c := range map[string]struct {
		contentType string
		body        func(time.Time, string) string
	}{
		"JSON": {"application/json", mailgun("\ufeff" + `{"event-data": {"timestamp": 1800000000},
			"signature": {"timestamp" : "<time>", "token": "tok", "signature": "<mac>"}}`)},
		"a number": {"application/json", mailgun(`{"signature":{"signature":"<mac>","token":"tok","timestamp":<time>}}`)},
		"a form":   {"application/x-www-form-urlencoded", mailgun("timestamp=mine&text=a%26timestamp%3D1&token=tok&timestamp=<time>&signature=<mac>")},
		"multipart": {"multipart/form-data; boundary=b",
			mailgun(part("text", "1800000000") + part("timestamp", "<time>") + part("token", "tok") + part("signature", "<mac>") + "--b--\r\n")},
	} {
		t.Run(name, func(t *testing.T) {
			checker, successor := verifierFor(t, "mailgun", "key"), verifierFor(t, "mailgun", "new key")
			renewed := func(by *verifier.Verifier, after time.Duration) string {
				request := post(c.body(sent, "key"), "Content-Type", c.contentType)
				proof, err := checker.Verify(request, sent)
				require.NoError(t, err)
				by.Sign(request, proof.Variant, by.Keys(), sent.Add(after))
				return string(request.Body)
			}
			assert.Equal(t, c.body(sent, "key"), renewed(checker, 30*time.Second))
			assert.Equal(t, c.body(sent.Add(time.Hour), "key"), renewed(checker, time.Hour))
			assert.Equal(t, c.body(sent, "new key"), renewed(successor, 0))
		})
	}
}

func TestMailgunRenewsTheSignatureThatItsKeyMade(t *testing.T) {
	body := func(seconds string) string {
		return fmt.Sprintf(`{"signature":{"timestamp":%q,"token":"tok","signature":"00","parent-signature":"%x"}}`, seconds, mac(sha256.New, "key", seconds+"tok"))
	}
	checker, request := verifierFor(t, "mailgun", "key"), post(body("1800000000"))
	checker.Sign(request, "", checker.Keys(), time.Unix(1_800_000_999, 0))
	assert.Equal(t, body("1800000999"), string(request.Body))
}

func gzipped(t *testing.T, plain []byte) []byte {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err := writer.Write(plain)
	require.NoError(t, errors.Join(err, writer.Close()))
	return compressed.Bytes()
}

func TestAGzippedBodyIsRenewedAndStaysGzipped(t *testing.T) {
	checker, later := verifierFor(t, "linear", "key"), time.Now().Add(time.Hour)
	request := post(`{"type":"Issue"}`, "Linear-Timestamp", "1")
	require.NoError(t, checker.SignAsProvider(request, time.Now()))
	request.Inflated, request.Body = request.Body, gzipped(t, request.Body)
	request.Header.Set("Content-Encoding", "gzip")
	proof, err := checker.Verify(request, time.Now())
	require.NoError(t, err)

	checker.Sign(request, proof.Variant, proof.Keys, later)
	expected := fmt.Sprintf(`{"type":"Issue","webhookTimestamp":%d}`, later.UnixMilli())
	assert.Equal(t, gzipped(t, []byte(expected)), request.Body)
	assert.Equal(t, hex.EncodeToString(mac(sha256.New, "key", expected)), request.Header.Get("Linear-Signature"))
	assert.Equal(t, fmt.Sprint(later.UnixMilli()), request.Header.Get("Linear-Timestamp"))
}
