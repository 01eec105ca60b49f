package e2e

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// serveKeys stands in for PayPal's and Google's hosts, and returns the key that they publish. The server
// reaches them through a proxy that connects to nothing else, and trusts their certificate alone.
func serveKeys(t *testing.T, s *server) *rsa.PrivateKey {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("SSL_CERT_FILE is needed")
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{
			CommonName: "messageverificationcerts.paypal.com",
		},
		DNSNames: []string{"api.paypal.com", "www.googleapis.com"},
		NotAfter: time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))

	hosts := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host == "api.paypal.com" {
			fmt.Fprint(w, certificate)
		} else {
			fmt.Fprintf(
				w,
				`{"keys":[{"kty":"RSA","kid":"1","e":"AQAB","n":%q}]}`,
				base64.RawURLEncoding.EncodeToString(key.N.Bytes()),
			)
		}
	}))
	hosts.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	hosts.StartTLS()
	t.Cleanup(hosts.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		upstream, err := new(net.Dialer).DialContext(r.Context(), "tcp", hosts.Listener.Addr().String())
		if !assert.NoError(t, err) {
			return
		}
		defer upstream.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if !assert.NoError(t, err) {
			return
		}
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(upstream, client) }()
		_, _ = io.Copy(client, upstream)
	}))
	t.Cleanup(proxy.Close)
	s.Env = append(
		s.Env,
		"HTTPS_PROXY="+proxy.URL,
		"NO_PROXY=localhost",
		"SSL_CERT_FILE="+writeFile(t, t.TempDir(), "roots.pem", certificate),
	)
	return key
}

func TestProvidersWhoseKeysAreFetched(t *testing.T) {
	t.Parallel()
	app, s := startApp(t), newServer(t)
	key := serveKeys(t, s)
	sign := func(message string) []byte {
		sum := sha256.Sum256([]byte(message))
		signature, err := rsa.SignPKCS1v15(nil, key, crypto.SHA256, sum[:])
		require.NoError(t, err)
		return signature
	}
	s.start(
		block("postern /paypal paypal", mainSecret.option(), app.target()),
		block("postern /pubsub google-pubsub", "service_accounts ours@example.com", "inline off", app.target()))

	const body = `{"id":"WH-1","event_type":"PAYMENT.CAPTURE.COMPLETED"}`
	now := time.Now().UTC().Format(time.RFC3339)
	signature := base64.StdEncoding.EncodeToString(
		sign(fmt.Sprintf("t-1|%s|%s|%d", now, mainSecret.value(), crc32.ChecksumIEEE([]byte(body)))),
	)
	payment := postJSON(body).at("/paypal")
	s.expect("401 missing_header", payment)
	payment = payment.withHeader(
		"Paypal-Transmission-Id",
		"t-1",
	).withHeader(
		"Paypal-Transmission-Time",
		now,
	).withHeader(
		"Paypal-Transmission-Sig",
		signature,
	).
		withHeader(
			"Paypal-Cert-Url",
			"https://api.paypal.com/v1/notifications/certs/CERT-1",
		)
	changed := payment
	changed.body = []byte(body + " ")
	s.expect("401 signature_mismatch", changed)
	s.expect(accepted, payment)
	d := app.expectBody(payment)
	for name := range payment.header {
		assert.Equal(t, payment.header[name], d.Header[name])
	}

	pushAs := func(account string) request {
		encode := base64.RawURLEncoding.EncodeToString
		input := encode([]byte(`{"alg":"RS256","kid":"1"}`)) + "." + encode(fmt.Appendf(
			nil,
			`{"iss":"https://accounts.google.com","aud":%q,"email":%q,"email_verified":true,"exp":%d}`,
			s.URL("/pubsub"),
			account,
			time.Now().Add(time.Hour).Unix(),
		))
		return postJSON(
			`{"message":{"messageId":"1"}}`,
		).at(
			"/pubsub",
		).withHeader(
			"Authorization",
			"Bearer "+input+"."+encode(sign(input)),
		)
	}
	s.expect("401 signature_mismatch", pushAs("theirs@example.com"))
	push := pushAs("ours@example.com")
	s.expect(accepted, push)
	bearer := push.header.Get("Authorization")
	assert.Equal(t, bearer, app.expectBody(push).Header.Get("Authorization"))
	s.stop()
	assert.Empty(t, filesContaining(t, s.DataDir(), bearer), "it would pass with any body")
}
