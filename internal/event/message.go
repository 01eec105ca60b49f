package event

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/caddy-postern/postern/verifier"
)

// A Message is the request that carried an event, as the app is to see it.
type Message struct {
	Method     string      `cbor:"1,keyasint"`
	TLS        bool        `cbor:"2,keyasint,omitempty"`
	Host       string      `cbor:"3,keyasint"`
	URI        string      `cbor:"4,keyasint"`
	RemoteAddr string      `cbor:"5,keyasint,omitempty"`
	Header     http.Header `cbor:"6,keyasint,omitempty"`
	// Sealed holds the credential headers, encrypted once for each secret that
	// may sign the event, by that secret's fingerprint.
	Sealed map[string][]byte `cbor:"7,keyasint,omitempty"`
	Body   []byte            `cbor:"8,keyasint,omitempty"`
	// Variant and SignedURL say how to sign it again; see verifier.Proof.
	Variant   string `cbor:"9,keyasint,omitempty"`
	SignedURL string `cbor:"10,keyasint,omitempty"`
	// OriginalURI is what the sender asked for, if a rewrite made URI of it.
	OriginalURI string `cbor:"11,keyasint,omitempty"`
	// LocalPort is the one that the request came in on, or zero if that is unknown.
	LocalPort int `cbor:"12,keyasint,omitempty"`
	// AnyPath is set if the endpoint had a wildcard or a named matcher, so that the
	// request does not follow a later change of the endpoint's path.
	AnyPath bool `cbor:"13,keyasint,omitempty"`
	// Placeholders holds the values on arrival of those that the request alone cannot reproduce, by Caddy's names.
	Placeholders map[string]string `cbor:"14,keyasint,omitempty"`
	// Encrypted means that Body holds the whole message, encrypted, and that the other fields are empty.
	Encrypted bool `cbor:"20,keyasint,omitempty"`
}

// Plain returns the body with any gzip undone.
func (m *Message) Plain() []byte { return m.Signed(m.Header).Plain() }

// An Address is the part of a request's URL that may be kept after the request has been erased.
type Address struct {
	TLS          bool   `cbor:"1,keyasint,omitempty"`
	Host         string `cbor:"2,keyasint,omitempty"`
	Path         string `cbor:"3,keyasint,omitempty"`
	OriginalPath string `cbor:"4,keyasint,omitempty"`
	// HadQuery is whether a query was left out, since it may hold a token.
	HadQuery bool `cbor:"5,keyasint,omitempty"`
}

// Address returns where the request came to.
func (m *Message) Address() Address {
	address := Address{TLS: m.TLS || m.Header.Get("X-Forwarded-Proto") == "https", Host: m.Host}
	address.Path, _, address.HadQuery = strings.Cut(m.URI, "?")
	address.OriginalPath, _, _ = strings.Cut(m.OriginalURI, "?")
	return address
}

// Signed returns the message as its signature sees it.
func (m *Message) Signed(header http.Header) *verifier.Request {
	return &verifier.Request{Method: m.Method, URL: cmp.Or(m.SignedURL, m.URL()), Header: header, Body: m.Body}
}

// URL returns the address that the request came to.
func (m *Message) URL() string {
	if m.TLS {
		return "https://" + m.Host + m.URI
	}
	return "http://" + m.Host + m.URI
}

// A Record is all that a store holds about one event.
type Record struct {
	Event *Event `cbor:"1,keyasint"`
	// Message is nil once the body has expired or was discarded, or if it is damaged.
	Message *Message `cbor:"2,keyasint,omitempty"`
	// Replies holds the start of the app's replies, by the Reply number of their attempts.
	Replies map[int][]byte `cbor:"3,keyasint,omitempty"`
	// Damage says why a message that should be there cannot be read.
	Damage string `cbor:"4,keyasint,omitempty"`
	// Locked says why a message that is there cannot be decrypted.
	Locked string `cbor:"-"`
}
