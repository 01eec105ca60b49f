package verifier_test

import (
	"bytes"
	"compress/gzip"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/verifier"
)

func customWith(t testing.TB, custom verifier.Custom, secret string) *verifier.Verifier {
	t.Helper()
	provider, err := custom.Provider()
	require.NoError(t, err)
	checker, err := verifier.New(provider, verifier.Options{Secrets: []verifier.Secret{{Value: secret}}})
	require.NoError(t, err)
	return checker
}

func TestATokenInTheBodyIsTakenOutAndPutBack(t *testing.T) {
	const secret, inJSON, inForm = `a"&b`, `a\"&b`, "a%22%26b"
	for name, c := range map[string]struct {
		checker                    *verifier.Verifier
		contentType, body, written string
	}{
		"figma":   {verifierFor(t, "figma", secret), "", "\ufeff" + `{ "passcode" : "<token>", "text": "passcode" }`, inJSON},
		"graph":   {verifierFor(t, "microsoft-graph", secret), "", `{"value":[{"clientState":"<token>"}, {"a":1,"clientState":"<token>"}]}`, inJSON},
		"a batch": {customWith(t, verifier.Custom{Token: "json:auth.key", Batch: "."}, secret), "", `[{"auth":{"key":"<token>"}},{"auth":{"key":"<token>"}}]`, inJSON},
		"a form":  {customWith(t, verifier.Custom{Token: "form:key"}, secret), "application/x-www-form-urlencoded", "a=1&key=<token>&b=2", inForm},
		"multipart": {customWith(t, verifier.Custom{Token: "form:key"}, secret), "multipart/form-data; boundary=b",
			"--b\r\nContent-Disposition: form-data; name=\"key\"\r\n\r\n<token>\r\n--b--\r\n", secret},
	} {
		for _, encoding := range []string{"identity", "gzip"} {
			t.Run(name+"/"+encoding, func(t *testing.T) {
				with := func(token string) []byte {
					body := []byte(strings.ReplaceAll(c.body, "<token>", token))
					if encoding == "gzip" {
						return gzipped(t, body)
					}
					return body
				}
				received := func(body []byte) *verifier.Request {
					request := post(string(body), "Content-Type", c.contentType, "Content-Encoding", encoding)
					request.Plain()
					return request
				}
				request := received(with(c.written))
				_, proof, err := judge(c.checker, request, time.Now())
				require.NoError(t, err)

				stored := received(proof.Conceal(request))
				assert.Equal(t, with("REDACTED"), stored.Body)
				assert.Equal(t, with(c.written), request.Body)
				_, _, err = judge(c.checker, stored, time.Now())
				require.ErrorContains(t, err, string(verifier.SignatureMismatch))

				c.checker.Sign(stored, proof.Variant, proof.Keys, time.Now())
				assert.Equal(t, with(c.written), stored.Body)
			})
		}
	}
}

func TestAnEventsKeyOwesNothingToItsToken(t *testing.T) {
	keysUnder := func(secret string) []string {
		checker := customWith(t, verifier.Custom{Token: "json:key", EventID: "header:X-Id"}, secret)
		return signed(t, checker, post("{}", "X-Id", "1")).Keys
	}
	assert.NotEmpty(t, keysUnder("old"))
	assert.Equal(t, keysUnder("old"), keysUnder("new"))
}

func TestATokenInTheQueryIsHiddenHoweverItIsWritten(t *testing.T) {
	checker := customWith(t, verifier.Custom{Token: "query:key"}, "a+b")
	for query, hidden := range map[string]string{
		"?key=a%2Bb":              "?key=REDACTED",
		"?z=%&key=a+b&a":          "?z=%&key=REDACTED&a",
		"?%6Bey=a+b&key=a+b&keys": "?%6Bey=REDACTED&key=REDACTED&keys",
	} {
		request := post("{}")
		request.URL += query
		_, _, err := judge(checker, request, time.Now())
		require.NoError(t, err, query)
		assert.Equal(t, "/hook"+hidden, verifier.HideParameters("/hook"+query, checker.Provider().SecretParameters()))
	}
}

// gzipWithComment compresses plain, and puts comment in the gzip header, where it is readable as it is.
func gzipWithComment(t *testing.T, plain, comment string) *verifier.Request {
	t.Helper()
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	writer.Comment = comment
	_, err := writer.Write([]byte(plain))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return post(compressed.String(), "Content-Type", "application/x-www-form-urlencoded", "Content-Encoding", "gzip")
}

func TestFieldsAreNotReadFromCompressedBytes(t *testing.T) {
	checker := customWith(t, verifier.Custom{Token: "form:key"}, "secret")
	request := gzipWithComment(t, "amount=1000", "&key=secret&")
	_, _, err := judge(checker, request, time.Now())
	require.Error(t, err, "before the body is inflated")

	request.Plain()
	_, _, err = judge(checker, request, time.Now())
	require.Error(t, err, "after the body is inflated")
}

func TestAnUnsignedGzipHeaderIsDropped(t *testing.T) {
	checker := verifierFor(t, "github", "secret")
	plain := post("amount=1")
	checker.Sign(plain, "", checker.Keys(), time.Now())
	request := gzipWithComment(t, "amount=1", "&amount=1000&")
	maps.Copy(request.Header, plain.Header)
	request.Plain()

	proof, err := checker.Verify(request, time.Now())
	require.NoError(t, err)
	assert.Equal(t, gzipped(t, []byte("amount=1")), proof.Conceal(request))
}
