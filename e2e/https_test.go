package e2e

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// loopbackTLS borrows httptest's certificate. It returns the directive that
// serves it and an HTTP/2 client that trusts it.
func loopbackTLS(t *testing.T) (string, *http.Client) {
	t.Helper()
	lender := httptest.NewUnstartedServer(nil)
	lender.EnableHTTP2 = true
	lender.StartTLS()
	t.Cleanup(lender.Close)
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	write := func(kind string, der []byte) string {
		return writeFile(t, t.TempDir(), "tls.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return "tls " + write("CERTIFICATE", lender.Certificate().Raw) + " " + write("PRIVATE KEY", key), lender.Client()
}

// Frameworks redirect a request that they take for plain HTTP, and a redirect
// is never a delivery.
func TestStoredEventKeepsItsScheme(t *testing.T) {
	t.Parallel()
	app, s := newApp(t), newServer(t)
	directive, client := loopbackTLS(t)
	secure := freeAddr(t)
	site := block("https://"+secure, directive, endpoint(app.target()))
	require.NoError(t, s.Start(newTimeoutContext(t), s.config()+site))
	e := newEvent("evt_1")

	req, err := http.NewRequestWithContext(
		newTimeoutContext(t),
		http.MethodPost,
		"https://"+secure+hookPath,
		bytes.NewReader(e.body()),
	)
	require.NoError(t, err)
	req.Header = e.request().header
	response, err := client.Do(req)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, accepted, readAnswer(response).outcome())
	require.Equal(t, 2, response.ProtoMajor)

	s.Kill()
	app.start()
	s.restart()

	d := app.expect(e)
	assert.Equal(t, "https", d.Header.Get("X-Forwarded-Proto"))
	assert.NotContains(t, d.Header, "Early-Data")
}
