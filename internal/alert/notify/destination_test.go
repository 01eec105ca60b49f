package notify

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const mailQuery = "?from=postern@shop.example&to=private@shop.example"

// startTCPServer runs handle for each connection, and returns the listener's host:port.
func startTCPServer(t *testing.T, handle func(net.Conn)) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			handle(conn)
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

// startSMTPStub offers PLAIN, accepts every command but one, and rejects that with a reply that echoes it.
func startSMTPStub(t *testing.T, rejectedCommand string) string {
	return startTCPServer(t, func(conn net.Conn) {
		fmt.Fprint(conn, "220 ready\r\n")
		isInData := false
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			switch line := lines.Text(); {
			case isInData && line != ".":
			case strings.HasPrefix(line, rejectedCommand):
				fmt.Fprintf(conn, "554 %s\r\n", line)
			case strings.HasPrefix(line, "EHLO"):
				fmt.Fprint(conn, "250-stub\r\n250 AUTH PLAIN\r\n")
			case strings.HasPrefix(line, "AUTH"):
				fmt.Fprint(conn, "235 ok\r\n")
			case line == "DATA":
				isInData = true
				fmt.Fprint(conn, "354 continue\r\n")
			default:
				isInData = false
				fmt.Fprint(conn, "250 ok\r\n")
			}
		}
	})
}

func TestNewRejectsAnInvalidURLWithoutQuotingIt(t *testing.T) {
	for address, expected := range map[string]string{
		"private":                                  "not a URL",
		"https://u:pri%vate@host":                  "not a URL",
		"ftp://private.example":                    "must begin with",
		"ntfy+ftp://host/private":                  "must begin with",
		"private+https://host":                     "one of discord, googlechat, json, ntfy, pagerduty, teams",
		"smtp://u:private@host":                    "valid addresses",
		"smtp://host?from=a@b.example&to=private":  "valid addresses",
		"smtp://host?tls_fingerprint=private":      "64 hex digits",
		"smtp://host?tls_fingerprint=":             "64 hex digits",
		"pagerduty+https://host/private?key=value": "?routing_key=",
	} {
		_, err := New("notify", address)
		require.ErrorContains(t, err, expected, address)
		assert.NotContains(t, err.Error(), "vate")
	}
	_, err := NewHeartbeat("heartbeat", "ntfy+https://host/private")
	assert.EqualError(t, err, "it must begin with https:// or http://")
}

func TestSendNamesTheCauseWithoutQuotingTheURLOrTheReply(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	selfSigned := httptest.NewTLSServer(nil)
	defer selfSigned.Close()
	badRedirect := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", r.URL.Path+"%zz")
		w.WriteHeader(http.StatusFound)
	}))
	defer badRedirect.Close()
	echo := startTCPServer(t, func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
	const protocolError = "protocol error; check the URL's scheme and port"
	const noTLS = "it does not use TLS on this port; check the URL's scheme and port"

	for _, test := range []struct{ address, expected string }{
		{closed.URL + "/private", "connection refused"},
		{selfSigned.URL + "/private", "its TLS certificate is self-signed, or from an unknown authority"},
		{badRedirect.URL + "/private", protocolError},
		{"http://" + echo + "/private", protocolError},
		{"https://" + badRedirect.Listener.Addr().String() + "/private", noTLS},
		{"smtps://" + startSMTPStub(t, "QUIT") + mailQuery, "SMTP greeting: " + noTLS},
		{"smtp://u:private@" + startSMTPStub(t, "AUTH") + mailQuery, "SMTP AUTH: it answered 554"},
		{"smtp://" + startSMTPStub(t, "RCPT") + mailQuery, "SMTP RCPT TO: it answered 554"},
		{"smtp://" + startSMTPStub(t, ".") + mailQuery, "SMTP DATA: it answered 554"},
	} {
		destination, err := New("notify", test.address)
		require.NoError(t, err)
		require.EqualError(t, destination.Send(t.Context(), Message{}), test.expected, test.address)
		assert.Equal(t, test.expected, destination.Status().Error)
		assert.False(t, destination.Ready())
	}
}

func TestAnAcceptedEmailSucceedsWhenQUITFails(t *testing.T) {
	destination, err := New("notify", "smtp://"+startSMTPStub(t, "QUIT")+mailQuery)
	require.NoError(t, err)
	assert.NoError(t, destination.Send(t.Context(), Message{}))
}

func TestAnSMTPSessionEndsAtTheDeadline(t *testing.T) {
	silent := startTCPServer(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	destination, err := New("notify", "smtp://"+silent+mailQuery)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	assert.ErrorContains(t, destination.Send(ctx, Message{}), "timed out")
}
