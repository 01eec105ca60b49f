package notify

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/wneessen/go-mail"
	"github.com/wneessen/go-mail/smtp"
)

const (
	errNoSTARTTLS = constantError(
		"the server does not offer it, and TLS is required by the password or by tls_fingerprint")
	errNoAuthMechanism = constantError(
		"the server offers no supported mechanism; if it needs no password, remove that from the URL")
)

// An smtpCommandError says at which command a session failed.
type smtpCommandError struct {
	command string
	cause   error
}

func (e *smtpCommandError) Error() string { return "SMTP " + e.command + ": " + e.cause.Error() }
func (e *smtpCommandError) Unwrap() error { return e.cause }

// submitEmail runs one session, and a second in plaintext if STARTTLS fails where TLS is optional.
func (r *smtpRelay) submitEmail(ctx context.Context, email *mail.Msg) error {
	err := r.runSession(ctx, email, !r.implicitTLS)
	failure, ok := errors.AsType[*smtpCommandError](err)
	if ok && failure.command == "STARTTLS" && !r.requireTLS {
		return r.runSession(ctx, email, false)
	}
	return err
}

func (r *smtpRelay) runSession(ctx context.Context, email *mail.Msg, useSTARTTLS bool) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(r.host, r.port))
	if err != nil {
		return err
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline() // Send always sets one
	if err := conn.SetDeadline(deadline); err != nil {
		return err
	}
	if r.implicitTLS {
		conn = tls.Client(conn, r.tlsConfig)
	}

	client, err := smtp.NewClient(conn, r.host)
	if err != nil {
		return &smtpCommandError{"greeting", err}
	}
	if err := client.Hello(getHelloName()); err != nil {
		return &smtpCommandError{"EHLO", err}
	}
	if useSTARTTLS {
		if err := r.startTLS(client); err != nil {
			return &smtpCommandError{"STARTTLS", err}
		}
	}
	if r.hasPassword {
		if err := r.authenticate(client); err != nil {
			return &smtpCommandError{"AUTH", err}
		}
	}
	if err := transferEmail(client, email); err != nil {
		return err
	}
	_ = client.Quit() // the relay has accepted the e-mail, so reporting an error would only duplicate it
	return nil
}

func getHelloName() string {
	name, err := os.Hostname()
	if err != nil {
		return "localhost"
	}
	return name
}

func (r *smtpRelay) startTLS(client *smtp.Client) error {
	isOffered, _ := client.Extension("STARTTLS")
	switch {
	case isOffered:
		return client.StartTLS(r.tlsConfig)
	case r.requireTLS:
		return errNoSTARTTLS
	default:
		return nil
	}
}

// authenticate prefers PLAIN and LOGIN. Servers that store password hashes often advertise the challenge-response
// mechanisms too, and then reject every password under those.
func (r *smtpRelay) authenticate(client *smtp.Client) error {
	mechanisms := []struct {
		name string
		auth smtp.Auth
	}{
		{"PLAIN", smtp.PlainAuth("", r.username, r.password, r.host, !r.requireTLS)},
		{"LOGIN", smtp.LoginAuth(r.username, r.password, r.host, !r.requireTLS)},
		{"SCRAM-SHA-256", smtp.ScramSHA256Auth(r.username, r.password)},
		{"SCRAM-SHA-1", smtp.ScramSHA1Auth(r.username, r.password)},
		{"NTLM", smtp.NTLMAuth(r.username, r.password, "")},
		{"CRAM-MD5", smtp.CRAMMD5Auth(r.username, r.password)},
	}
	_, parameters := client.Extension("AUTH")
	offered := strings.Fields(strings.ToUpper(parameters))
	for _, mechanism := range mechanisms {
		if slices.Contains(offered, mechanism.name) {
			return client.Auth(mechanism.auth)
		}
	}
	return errNoAuthMechanism
}

func transferEmail(client *smtp.Client, email *mail.Msg) error {
	from, err := email.GetSender(false)
	if err != nil {
		return err
	}
	recipients, err := email.GetRecipients()
	if err != nil {
		return err
	}
	if err := client.Mail(from); err != nil {
		return &smtpCommandError{"MAIL FROM", err}
	}
	for _, recipient := range recipients {
		if err := client.Rcpt(recipient); err != nil {
			return &smtpCommandError{"RCPT TO", err}
		}
	}
	if err := writeData(client, email); err != nil {
		return &smtpCommandError{"DATA", err}
	}
	return nil
}

func writeData(client *smtp.Client, email *mail.Msg) error {
	writer, err := client.Data()
	if err != nil {
		return err
	}
	if _, err := email.WriteTo(writer); err != nil {
		return err
	}
	return writer.Close()
}
