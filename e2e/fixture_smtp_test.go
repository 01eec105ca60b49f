package e2e

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/mail"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
	"github.com/stretchr/testify/require"
)

// The only credentials that a mailbox accepts.
const (
	smtpUsername = "shop"
	smtpPassword = secretMark + "/"
)

type mailboxOptions struct {
	// tlsConfig enables STARTTLS, or with implicitTLS, TLS from the first byte.
	tlsConfig   *tls.Config
	implicitTLS bool
	// mechanisms are advertised, and if there are any, AUTH is required. Only PLAIN and LOGIN can succeed.
	mechanisms []string
	// allowPlaintextAuth offers AUTH before STARTTLS too.
	allowPlaintextAuth bool
}

// A mailbox is a real SMTP server that keeps what it is sent.
type mailbox struct {
	options mailboxOptions
	addr    string
	letters chan *mail.Message
	// commands receives each AUTH and DATA command with its transport, as in "AUTH PLAIN over TLS".
	commands chan string
}

// startMailbox runs a server with PLAIN and no TLS.
func startMailbox(t *testing.T) *mailbox {
	return startMailboxWith(t, mailboxOptions{mechanisms: []string{sasl.Plain}, allowPlaintextAuth: true})
}

func startMailboxWith(t *testing.T, options mailboxOptions) *mailbox {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	box := &mailbox{
		options:  options,
		addr:     listener.Addr().String(),
		letters:  make(chan *mail.Message, 16),
		commands: make(chan string, 64),
	}
	server := smtp.NewServer(smtp.BackendFunc(func(conn *smtp.Conn) (smtp.Session, error) {
		return &mailSession{mailbox: box, conn: conn}, nil
	}))
	server.AllowInsecureAuth = options.allowPlaintextAuth
	server.TLSConfig = options.tlsConfig
	if options.implicitTLS {
		listener = tls.NewListener(listener, options.tlsConfig)
	}
	go func() { _ = server.Serve(listener) }() // it ends when it is closed
	t.Cleanup(func() { _ = server.Close() })
	return box
}

// drainCommands returns the commands that the server has received so far.
func (m *mailbox) drainCommands() (commands []string) {
	for len(m.commands) > 0 {
		commands = append(commands, <-m.commands)
	}
	return commands
}

// newSelfSignedTLSConfig returns a server's config, with a new certificate for ip.
func newSelfSignedTLSConfig(t *testing.T, ip string) *tls.Config {
	publicKey, privateKey, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.ParseIP(ip)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, publicKey, privateKey)
	require.NoError(t, err)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: privateKey}}}
}

type mailSession struct {
	*mailbox
	conn            *smtp.Conn
	isAuthenticated bool
}

func (s *mailSession) recordCommand(command string) {
	if _, isTLS := s.conn.TLSConnectionState(); isTLS {
		command += " over TLS"
	}
	s.commands <- command
}

func (s *mailSession) AuthMechanisms() []string { return s.options.mechanisms }

func (s *mailSession) Auth(mechanism string) (sasl.Server, error) {
	s.recordCommand("AUTH " + mechanism)
	switch mechanism {
	case sasl.Plain:
		return sasl.NewPlainServer(func(_, username, password string) error {
			return s.checkCredentials(username, password)
		}), nil
	case sasl.Login:
		return &loginServer{session: s}, nil
	default:
		return nil, smtp.ErrAuthFailed
	}
}

func (s *mailSession) checkCredentials(username, password string) error {
	s.isAuthenticated = username == smtpUsername && password == smtpPassword
	if !s.isAuthenticated {
		return smtp.ErrAuthFailed
	}
	return nil
}

func (s *mailSession) Mail(string, *smtp.MailOptions) error {
	if len(s.options.mechanisms) > 0 && !s.isAuthenticated {
		return smtp.ErrAuthRequired
	}
	return nil
}

func (s *mailSession) Data(from io.Reader) error {
	s.recordCommand("DATA")
	content, err := io.ReadAll(from)
	if err != nil {
		return err
	}
	email, err := mail.ReadMessage(bytes.NewReader(content))
	s.letters <- email
	return err
}

func (*mailSession) Rcpt(string, *smtp.RcptOptions) error { return nil }
func (*mailSession) Reset()                               {}
func (*mailSession) Logout() error                        { return nil }

// A loginServer implements the LOGIN mechanism, for which go-sasl has only a client.
type loginServer struct {
	session  *mailSession
	username string
}

func (l *loginServer) Next(response []byte) (challenge []byte, done bool, err error) {
	switch {
	case response == nil:
		return []byte("Username:"), false, nil
	case l.username == "":
		l.username = string(response)
		return []byte("Password:"), false, nil
	default:
		return nil, true, l.session.checkCredentials(l.username, string(response))
	}
}
