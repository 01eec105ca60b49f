package e2e

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/testing/harness"
)

// remoteHost gets the TLS policy of another machine, yet Go dials it on the local system, at 127.0.0.1.
const remoteHost = "0.0.0.0"

func TestSMTPRelays(t *testing.T) {
	t.Parallel()
	selfSigned := newSelfSignedTLSConfig(t, remoteHost)
	trusted := newSelfSignedTLSConfig(t, remoteHost)
	trustedForOtherHost := newSelfSignedTLSConfig(t, "192.0.2.1")
	var roots []byte
	for _, config := range []*tls.Config{trusted, trustedForOtherHost} {
		block := &pem.Block{Type: "CERTIFICATE", Bytes: config.Certificates[0].Certificate[0]}
		roots = append(roots, pem.EncodeToMemory(block)...)
	}
	noCertificate := &tls.Config{}
	digest := sha256.Sum256(selfSigned.Certificates[0].Certificate[0])
	pin := "&tls_fingerprint=" + strings.ReplaceAll(fmt.Sprintf("% X", digest), " ", ":")

	login := url.UserPassword(smtpUsername, smtpPassword).String() + "@"
	plain := []string{"PLAIN"}
	plainOverTLS := []string{"AUTH PLAIN over TLS", "DATA over TLS"}
	tests := []struct {
		name             string
		origin, query    string
		server           mailboxOptions
		expectedCommands []string
		expectedError    string
	}{
		{
			name: "loopback, AUTH only after STARTTLS", origin: "smtp://" + login + "127.0.0.1",
			server:           mailboxOptions{tlsConfig: selfSigned, mechanisms: plain},
			expectedCommands: plainOverTLS,
		},
		{
			name: "loopback, self-signed implicit TLS", origin: "smtps://" + login + "localhost",
			server:           mailboxOptions{tlsConfig: selfSigned, implicitTLS: true, mechanisms: plain},
			expectedCommands: plainOverTLS,
		},
		{
			name: "loopback, failing STARTTLS", origin: "smtp://" + login + "127.0.0.1",
			server:           mailboxOptions{tlsConfig: noCertificate, mechanisms: plain, allowPlaintextAuth: true},
			expectedCommands: []string{"AUTH PLAIN", "DATA"},
		},
		{
			name: "loopback, wrong password", origin: "smtp://shop:wrong" + secretMark + "@127.0.0.1",
			server:           mailboxOptions{tlsConfig: selfSigned, mechanisms: plain, allowPlaintextAuth: true},
			expectedCommands: []string{"AUTH PLAIN over TLS"},
			expectedError:    "SMTP AUTH: it answered 535",
		},
		{
			name: "loopback, no AUTH", origin: "smtp://" + login + "127.0.0.1",
			expectedError: "SMTP AUTH: the server offers no supported mechanism",
		},
		{
			name: "no password, self-signed", origin: "smtp://" + remoteHost,
			server:           mailboxOptions{tlsConfig: selfSigned},
			expectedCommands: []string{"DATA over TLS"},
		},
		{
			name: "no password, no TLS", origin: "smtp://" + remoteHost,
			expectedCommands: []string{"DATA"},
		},
		{
			name: "PLAIN before CRAM-MD5", origin: "smtp://" + login + remoteHost,
			server:           mailboxOptions{tlsConfig: trusted, mechanisms: []string{"CRAM-MD5", "LOGIN", "PLAIN"}},
			expectedCommands: plainOverTLS,
		},
		{
			name:   "LOGIN before NTLM",
			origin: "smtps://" + login + remoteHost,
			server: mailboxOptions{
				tlsConfig:   trusted,
				implicitTLS: true,
				mechanisms:  []string{"NTLM", "LOGIN"},
			},
			expectedCommands: []string{"AUTH LOGIN over TLS", "DATA over TLS"},
		},
		{
			name: "password, no TLS", origin: "smtp://" + login + remoteHost,
			server:        mailboxOptions{mechanisms: []string{"PLAIN", "CRAM-MD5"}, allowPlaintextAuth: true},
			expectedError: "SMTP STARTTLS: the server does not offer it",
		},
		{
			name: "password, failing STARTTLS", origin: "smtp://" + login + remoteHost,
			server:        mailboxOptions{tlsConfig: noCertificate, mechanisms: plain, allowPlaintextAuth: true},
			expectedError: "SMTP STARTTLS: tls: ",
		},
		{
			name: "password, self-signed", origin: "smtp://" + login + remoteHost,
			server:        mailboxOptions{tlsConfig: selfSigned, mechanisms: plain, allowPlaintextAuth: true},
			expectedError: "SMTP STARTTLS: its TLS certificate is self-signed",
		},
		{
			name: "password, self-signed implicit TLS", origin: "smtps://" + login + remoteHost,
			server:        mailboxOptions{tlsConfig: selfSigned, implicitTLS: true, mechanisms: plain},
			expectedError: "its TLS certificate is self-signed",
		},
		{
			name: "password, another host's certificate", origin: "smtp://" + login + remoteHost,
			server:        mailboxOptions{tlsConfig: trustedForOtherHost, mechanisms: plain},
			expectedError: "its TLS certificate is for another host name",
		},
		{
			name: "pinned", origin: "smtp://" + login + remoteHost, query: pin,
			server:           mailboxOptions{tlsConfig: selfSigned, mechanisms: plain},
			expectedCommands: plainOverTLS,
		},
		{
			name: "pinned, another certificate", origin: "smtp://" + login + remoteHost, query: pin,
			server:        mailboxOptions{tlsConfig: trusted, mechanisms: plain, allowPlaintextAuth: true},
			expectedError: "does not match tls_fingerprint",
		},
		{
			name: "pinned, no TLS", origin: "smtp://127.0.0.1", query: pin,
			expectedError: "SMTP STARTTLS: the server does not offer it",
		},
	}

	var mailboxes []*mailbox
	var options []string
	for _, test := range tests {
		box := startMailboxWith(t, test.server)
		mailboxes = append(mailboxes, box)
		address := test.origin + ":" + harness.Port(box.addr) + "?from=postern@shop.example&to=ops@shop.example"
		options = append(options, "notify "+address+test.query)
	}
	s := newServer(t).withGlobal(options...)
	s.Env = append(s.Env, "SSL_CERT_FILE="+writeFile(t, t.TempDir(), "roots.pem", string(roots)))
	s.start(endpoint(startApp(t).target()))

	output := s.posternFails("notify", "--test").Stdout
	assert.NotRegexp(t, secretMark+`|shop|\d\.0\.0\.\d`, output)
	results := strings.Split(strings.TrimSpace(output), "\n")
	require.Len(t, results, len(tests))
	for i, test := range tests {
		assert.Contains(t, results[i], cmp.Or(test.expectedError, "  ok"), test.name)
		assert.Equal(t, test.expectedCommands, mailboxes[i].drainCommands(), test.name)
	}
}
