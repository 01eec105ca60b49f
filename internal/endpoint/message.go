package endpoint

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/verifier"
)

// connectionHeaders describe the sender's connection and not the event. Through
// Connection, a sender could also have the proxy strip the headers that Postern adds.
var connectionHeaders = []string{
	"Accept-Encoding", "Connection", "Content-Length", "Expect", "Incremental", "Keep-Alive",
	"Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

// RemoveOwnHeaders removes those that the app must be able to trust to come from Postern.
func RemoveOwnHeaders(header http.Header) {
	maps.DeleteFunc(header, func(name string, _ []string) bool { return isOwnHeader(name) })
}

// CopyOwnHeaders sets Postern's own headers in destination to copies of those in source.
func CopyOwnHeaders(destination, source http.Header) {
	for name, values := range source {
		if isOwnHeader(name) {
			destination[name] = slices.Clone(values)
		}
	}
}

func isOwnHeader(name string) bool {
	// CGI gives Postern_Attempt the same name as Postern-Attempt.
	return len(name) > 7 && strings.EqualFold(name[:7], "Postern") && strings.ContainsRune("-_.", rune(name[7]))
}

// ForwardedHeaders returns a deep copy of a sender's headers without those that must not reach the app.
func ForwardedHeaders(sent http.Header) http.Header {
	header := sent.Clone()
	for _, name := range connectionHeaders {
		delete(header, name)
	}
	RemoveOwnHeaders(header)
	return header
}

// Capture returns what is stored of a verified request.
func (e *Endpoint) Capture(message event.Message, proof verifier.Proof) (*event.Message, error) {
	message.Header, message.Variant, message.SignedURL, message.AnyPath = ForwardedHeaders(
		message.Header,
	), proof.Variant, proof.URL, e.Path == ""
	e.Verifier.Unsign(message.Header, proof.Variant)
	message.Body = proof.Conceal(message.Signed(message.Header))
	message.Placeholders = e.dropSecretPlaceholders(&message, proof)
	err := sealCredentials(
		&message,
		e.Verifier.Provider().SecretHeaders(),
		SigningKeys(e.Verifier.Keys(), Refs(proof.Keys)),
	)
	if err != nil {
		return nil, err
	}
	return &message, e.hideQueryToken(&message, proof)
}

// Redirect returns a stored message as it would have come to the endpoint's present path.
func (e *Endpoint) Redirect(record *event.Record) *event.Message {
	old, _, _ := strings.Cut(record.Message.URI, "?")
	if e.Path == "" || old == e.Path || record.Message.AnyPath || record.Event.Identity.Moved || e.Guards(old) {
		return record.Message
	}
	message, present := *record.Message, (&url.URL{Path: e.Path}).EscapedPath()
	for _, address := range []*string{&message.URI, &message.OriginalURI, &message.SignedURL} {
		path, _, _ := strings.Cut(*address, "?")
		if prefix, found := strings.CutSuffix(path, old); found {
			*address = prefix + present + (*address)[len(path):]
		}
	}
	return &message
}

// Restore rebuilds a captured request as a server would have received it, without its body.
// Its URL is as it reached the endpoint, and its RequestURI as the sender wrote it. Complete
// is false if the sender's credentials are missing, since only a removed secret could bring them back.
func (e *Endpoint) Restore(message *event.Message) (r *http.Request, complete bool, err error) {
	uri, original, hasToken := e.withQueryToken(message)
	target, err := url.ParseRequestURI(uri)
	if err != nil {
		return nil, false, errors.New("the stored path cannot be read")
	}
	r = &http.Request{
		Method:     message.Method,
		URL:        target,
		RequestURI: cmp.Or(original, uri),
		Host:       message.Host,
		RemoteAddr: message.RemoteAddr,
		Proto:      "HTTP/1.1",
		ProtoMajor: 1,
		ProtoMinor: 1,
		Header:     make(http.Header, len(message.Header)+10),
	}
	// Handlers change header values in place, and the event's other attempts share the message.
	maps.Copy(r.Header, message.Header.Clone())
	if message.TLS {
		// An unfinished handshake would be passed on as early data.
		r.TLS = &tls.ConnectionState{HandshakeComplete: true}
	}
	r = r.WithContext(context.WithValue(context.Background(), messageKey{}, message))
	credentials, hasHeaders := openCredentials(message, e.Verifier.Keys())
	maps.Copy(r.Header, credentials)
	return r, hasToken && hasHeaders, nil
}

type messageKey struct{}

// GetMessage returns the message that Restore built r from, or nil for any other request. Callers must not change it.
func GetMessage(r *http.Request) *event.Message {
	message, _ := r.Context().Value(messageKey{}).(*event.Message)
	return message
}
