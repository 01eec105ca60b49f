package verifier_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/verifier"
)

// During a rotation Mollie sends its header twice, and a proxy may join the lines with a comma.
func TestJoinedSignatureHeadersVerify(t *testing.T) {
	for _, provider := range verifier.Providers() {
		scheme := provider.Schemes[0]
		isSingleSignature := len(scheme.Headers) > 0 && len(scheme.Message) > 0 && scheme.Separator == ""
		if !isSingleSignature || provider.Name == "paypal" {
			continue
		}
		t.Run(provider.Name, func(t *testing.T) {
			checker, request := sampleOf(t, provider.Name)
			signed(t, checker, request)
			header := scheme.Headers[0]
			valid := request.Header.Get(header)
			invalid := scheme.Prefix + scheme.Encoding.Encode([]byte("another key's signature"))

			for _, joined := range []string{valid + ", " + invalid, invalid + ", " + valid, invalid + "," + valid} {
				request.Header.Set(header, joined)
				_, _, err := judge(checker, request, time.Now())
				require.NoError(t, err, joined)
			}
			request.Header.Set(header, invalid+", "+invalid)
			_, _, err := judge(checker, request, time.Now())
			require.ErrorContains(t, err, string(verifier.SignatureMismatch))
		})
	}
}

func TestTokenHeaderIsNotSplitAtCommas(t *testing.T) {
	request := &verifier.Request{Header: http.Header{"X-Gitlab-Token": {"a,b"}}, Body: []byte("{}")}

	_, err := verifierFor(t, "gitlab", "a,b").Verify(request, time.Now())
	require.NoError(t, err)
	_, err = verifierFor(t, "gitlab", "a").Verify(request, time.Now())
	assert.ErrorContains(t, err, string(verifier.SignatureMismatch))
}
