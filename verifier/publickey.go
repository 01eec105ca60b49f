package verifier

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"slices"
)

// parseKey reads a DER public key, certificate or PKCS #8 private key. Private is
// nil unless it is the last, and both are nil if it is none of them.
func parseKey(der []byte) (public crypto.PublicKey, private crypto.Signer) {
	if public, err := x509.ParsePKIXPublicKey(der); err == nil {
		return public, nil
	}
	if certificate, err := x509.ParseCertificate(der); err == nil {
		return certificate.PublicKey, nil
	}
	parsed, _ := x509.ParsePKCS8PrivateKey(der) // nil if it is not one
	if private, ok := parsed.(crypto.Signer); ok {
		return private.Public(), private
	}
	return nil, nil
}

// Ed25519 hashes the whole message anew for each signature. Of a large request only the
// first few are tried, which is more than a sender has while it rotates a key.
const (
	ed25519Bytes    = 3 << 20
	ed25519MinTries = 3
)

// Ed25519 takes a 32-byte public key, or to sign samples, a 64-byte private one.
var Ed25519 = newAsymmetricAlgorithm(prepareEd25519)

func prepareEd25519(key []byte, _ *Options) (*signatureChecker, error) {
	return newEd25519Checker(key, func(message [][]byte) []byte { return bytes.Join(message, nil) })
}

// newEd25519Checker signs what flatten makes of a message.
func newEd25519Checker(key []byte, flatten func(message [][]byte) []byte) (*signatureChecker, error) {
	c, public := &signatureChecker{}, ed25519.PublicKey(key)
	if len(key) == ed25519.PrivateKeySize {
		public = ed25519.PrivateKey(key).Public().(ed25519.PublicKey)
		c.Sign = func(message [][]byte) []byte { return ed25519.Sign(key, flatten(message)) }
	}
	if len(public) != ed25519.PublicKeySize {
		return nil, errors.New("this is not an Ed25519 public key, which has 32 bytes")
	}
	c.Verify = func(_ *View, message, signatures [][]byte) (bool, error) {
		flat := flatten(message)
		tries := min(len(signatures), max(ed25519MinTries, ed25519Bytes/(len(flat)+1)))
		return slices.ContainsFunc(
			signatures[:tries],
			func(offered []byte) bool { return ed25519.Verify(public, flat, offered) },
		), nil
	}
	return c, nil
}

// ECDSA is over SHA-256, with ASN.1 signatures. It takes a DER public key or certificate, or to sign
// samples, a PKCS #8 private key.
var ECDSA = newAsymmetricAlgorithm(prepareECDSA)

func prepareECDSA(der []byte, _ *Options) (*signatureChecker, error) {
	parsed, private := parseKey(der)
	public, ok := parsed.(*ecdsa.PublicKey)
	if !ok {
		return nil, errors.New("this is not an ECDSA public key")
	}
	return &signatureChecker{
		Sign: newSHA256Signer(private),
		Verify: func(_ *View, message, signatures [][]byte) (bool, error) {
			sum := hashMessage(sha256.New(), message)
			return slices.ContainsFunc(
				signatures,
				func(offered []byte) bool { return ecdsa.VerifyASN1(public, sum, offered) },
			), nil
		},
	}, nil
}

// rsaSHA256 is PKCS #1 v1.5 over SHA-256. It takes what parseKey does.
var rsaSHA256 = newAsymmetricAlgorithm(func(der []byte, _ *Options) (*signatureChecker, error) {
	parsed, private := parseKey(der)
	public, ok := parsed.(*rsa.PublicKey)
	if !ok {
		return nil, errors.New("this is not an RSA public key")
	}
	return &signatureChecker{
		Sign: newSHA256Signer(private),
		Verify: func(_ *View, message, signatures [][]byte) (bool, error) {
			return verifyRSA(public, crypto.SHA256, message, signatures), nil
		},
	}, nil
})

// verifyRSA reports whether any of the PKCS #1 v1.5 signatures is right.
func verifyRSA(key *rsa.PublicKey, hash crypto.Hash, message, signatures [][]byte) bool {
	sum := hashMessage(hash.New(), message)
	return slices.ContainsFunc(
		signatures,
		func(offered []byte) bool { return rsa.VerifyPKCS1v15(key, hash, sum, offered) == nil },
	)
}

// newSHA256Signer returns a signatureChecker.Sign for an RSA or ECDSA key, or nil for no key.
func newSHA256Signer(private crypto.Signer) func(message [][]byte) []byte {
	if private == nil {
		return nil
	}
	return func(message [][]byte) []byte {
		signature, _ := private.Sign(
			rand.Reader,
			hashMessage(sha256.New(), message),
			crypto.SHA256,
		) // a parsed key can sign
		return signature
	}
}
