package notify

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"syscall"
)

// A constantError has a text that is written in this package, and so contains no secret.
type constantError string

func (e constantError) Error() string { return string(e) }

// describeError names the cause of a failed attempt. It copies no text from a library's error or a server's reply,
// because either can quote the URL or the credentials: an SMTP reply may echo the AUTH command, for example.
func describeError(err error) string {
	if command, ok := errors.AsType[*smtpCommandError](err); ok {
		return "SMTP " + command.command + ": " + describeError(command.cause)
	}
	if constant, ok := errors.AsType[constantError](err); ok {
		return constant.Error()
	}
	if response, ok := errors.AsType[*statusError](err); ok {
		return response.Error()
	}
	if reply, ok := errors.AsType[*textproto.Error](err); ok {
		return fmt.Sprint("it answered ", reply.Code)
	}
	if verification, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return describeCertificateError(verification.Err)
	}
	return describeNetworkError(err)
}

func describeCertificateError(err error) string {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "its TLS certificate is for another host name"
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return "its TLS certificate is self-signed, or from an unknown authority"
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return "its TLS certificate has expired, or is not valid yet"
	}
	return "its TLS certificate is invalid"
}

func describeNetworkError(err error) string {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "the DNS lookup of its host failed"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if network, ok := errors.AsType[net.Error](err); ok && network.Timeout() {
		return "the request timed out"
	}
	// crypto/tls reports the peer's alert in this form. The text comes from its own table of alert codes.
	if operation, ok := errors.AsType[*net.OpError](err); ok && operation.Op == "remote error" {
		return operation.Err.Error()
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		return "it does not use TLS on this port; check the URL's scheme and port"
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "it closed the connection"
	}
	return "protocol error; check the URL's scheme and port"
}
