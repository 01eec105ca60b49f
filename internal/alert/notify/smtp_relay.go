package notify

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"net"
	"net/url"
	"strings"
)

const errFingerprintMismatch = constantError("its TLS certificate does not match tls_fingerprint")

// An smtpRelay is a mail server, with the credentials and the TLS policy for it.
type smtpRelay struct {
	host, port         string
	username, password string
	hasPassword        bool

	// implicitTLS starts TLS before the greeting, instead of with STARTTLS.
	implicitTLS bool
	// requireTLS forbids a session in plaintext.
	requireTLS bool
	tlsConfig  *tls.Config
}

// newSMTPRelay derives the TLS policy from the URL. A password leaves this machine only over verified TLS.
//
// Where plaintext is allowed, the certificate is not verified (opportunistic TLS, RFC 7435). Verification would
// protect nothing there, since an attacker could remove the STARTTLS offer, and it fails for most private relays.
func newSMTPRelay(address *url.URL, query url.Values) (*smtpRelay, error) {
	relay := &smtpRelay{host: address.Hostname(), implicitTLS: address.Scheme == "smtps"}
	relay.username = address.User.Username()
	relay.password, relay.hasPassword = address.User.Password()
	defaultPort := "587"
	if relay.implicitTLS {
		defaultPort = "465"
	}
	relay.port = cmp.Or(address.Port(), defaultPort)

	isLoopback := strings.EqualFold(relay.host, "localhost") || net.ParseIP(relay.host).IsLoopback()
	relay.requireTLS = relay.implicitTLS || (relay.hasPassword && !isLoopback)
	relay.tlsConfig = &tls.Config{ServerName: relay.host, InsecureSkipVerify: isLoopback || !relay.requireTLS}
	if query.Has("tls_fingerprint") {
		return relay, relay.pinCertificate(query.Get("tls_fingerprint"))
	}
	return relay, nil
}

// pinCertificate requires TLS with the one certificate that has this SHA-256, whatever its issuer and names.
func (r *smtpRelay) pinCertificate(fingerprint string) error {
	expected, err := hex.DecodeString(strings.ReplaceAll(fingerprint, ":", ""))
	if err != nil || len(expected) != sha256.Size {
		return errors.New("tls_fingerprint must be the certificate's SHA-256: 64 hex digits, with or without colons")
	}
	r.requireTLS = true
	r.tlsConfig.InsecureSkipVerify = true
	r.tlsConfig.VerifyConnection = func(state tls.ConnectionState) error {
		actual := sha256.Sum256(state.PeerCertificates[0].Raw)
		if !bytes.Equal(actual[:], expected) {
			return errFingerprintMismatch
		}
		return nil
	}
	return nil
}
