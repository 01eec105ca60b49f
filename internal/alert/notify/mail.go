package notify

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/wneessen/go-mail"
)

// A mailSender composes an e-mail for each message, and submits it to a relay.
type mailSender struct {
	relay *smtpRelay
	from  string
	to    []string
}

func newMailSender(address *url.URL) (sender, error) {
	// A plus is far likelier to be part of an address than to stand for a space.
	query, _ := url.ParseQuery(strings.ReplaceAll(address.RawQuery, "+", "%2B")) // a malformed value counts as missing
	relay, err := newSMTPRelay(address, query)
	if err != nil {
		return nil, err
	}
	s := &mailSender{relay: relay, from: query.Get("from"), to: strings.Split(strings.Join(query["to"], ","), ",")}
	if _, err := s.composeEmail(Message{}); err != nil {
		return nil, err
	}
	return s, nil
}

// composeEmail also validates the from and to addresses.
func (s *mailSender) composeEmail(message Message) (*mail.Msg, error) {
	email := mail.NewMsg(mail.WithNoDefaultUserAgent())
	if email.From(s.from) != nil || email.To(s.to...) != nil {
		return nil, errors.New(
			"it needs valid addresses, as in smtp://user:password@host?from=postern@example.com&to=you@example.com")
	}
	email.Subject(message.Title)
	email.SetGenHeader("Auto-Submitted", "auto-generated")
	email.SetBodyString(mail.TypeTextPlain, message.Text+"\n")
	return email, nil
}

func (s *mailSender) send(ctx context.Context, message Message) error {
	email, err := s.composeEmail(message)
	if err != nil {
		return err
	}
	return s.relay.submitEmail(ctx, email)
}
