package verifier

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A certificateChain says what the three certificates in an ES256 token's x5c must be. The
// first signed the token, the second the first, and a pinned root the second. The third is ignored.
type certificateChain struct {
	// Leaf and Intermediate are extensions that mark those two as meant for this use.
	Leaf, Intermediate asn1.ObjectIdentifier
	// SignedAt is when both must have been valid, in milliseconds.
	SignedAt Field
}

// newJWTKey returns the key that trusts a root, in a form that parseKey takes. A private key makes a chain of its own.
func (c certificateChain) newJWTKey(der []byte) (key *jwtKey, err error) {
	root, private := parseKey(der)
	if root == nil || (private != nil && !isP256(root)) {
		return nil, errors.New("this is neither a root's certificate or public key, nor a P-256 private key")
	}
	key = &jwtKey{Find: func(v *View) (crypto.PublicKey, error) { return c.verifyLeafKey(v, root) }}
	if private != nil {
		key.private = private
		key.chain, err = c.generateSampleChain(private)
	}
	return key, err
}

func (c certificateChain) verifyLeafKey(v *View, root crypto.PublicKey) (crypto.PublicKey, error) {
	var chain []*x509.Certificate
	for encoded := range pickJSON(v.jwt.header, "x5c").Elements {
		der, _ := Base64.Decode(encoded.Text()) // what is not base64 is no certificate either
		if certificate, err := x509.ParseCertificate(der); err == nil {
			chain = append(chain, certificate)
		}
	}
	if len(chain) != 3 {
		return nil, newRefusal(SignatureMismatch, "the token has no chain of three certificates")
	}
	// Verification starts at the root, so that no attacker-chosen key is ever used.
	leaf, intermediate := chain[0], chain[1]
	issuer := &x509.Certificate{PublicKey: root}
	err := issuer.CheckSignature(
		intermediate.SignatureAlgorithm, intermediate.RawTBSCertificate, intermediate.Signature,
	)
	if err != nil || !intermediate.IsCA || leaf.CheckSignatureFrom(intermediate) != nil {
		return nil, newRefusal(SignatureMismatch, "the token's certificates do not lead to the provider's root")
	}
	signedAt, err := Milliseconds.parse(c.SignedAt.Text(v))
	fits := func(certificate *x509.Certificate, extensionID asn1.ObjectIdentifier) bool {
		return !signedAt.Before(certificate.NotBefore) && !signedAt.After(certificate.NotAfter) &&
			slices.ContainsFunc(
				certificate.Extensions,
				func(extension pkix.Extension) bool { return extension.Id.Equal(extensionID) },
			)
	}
	if err != nil || !fits(leaf, c.Leaf) || !fits(intermediate, c.Intermediate) {
		return nil, newRefusal(SignatureMismatch,
			"a certificate was not valid when the token was signed, or is meant for another use")
	}
	return leaf.PublicKey, nil
}

// generateSampleChain makes a chain for samples, in which every certificate has the one key.
func (c certificateChain) generateSampleChain(private crypto.Signer) ([]string, error) {
	now := time.Now()
	issuer := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Postern sample"},
		NotBefore:             now.AddDate(-1, 0, 0),
		NotAfter:              now.AddDate(1, 0, 0),
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	var chain []string
	for _, extensionID := range []asn1.ObjectIdentifier{c.Leaf, c.Intermediate, nil} {
		template := *issuer
		if extensionID != nil {
			template.ExtraExtensions = []pkix.Extension{{Id: extensionID, Value: asn1.NullBytes}}
		}
		der, err := x509.CreateCertificate(rand.Reader, &template, issuer, private.Public(), private)
		if err != nil {
			return nil, fmt.Errorf("making a sample certificate: %w", err)
		}
		chain = append(chain, Base64.Encode(der))
	}
	return chain, nil
}
