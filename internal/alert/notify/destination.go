// Package notify sends messages about problems, over HTTP or SMTP. A
// destination's URL is a secret, so no error quotes any part of it.
package notify

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/url"
	"sync"
	"time"

	"github.com/caddy-postern/postern/internal/backoff"
)

// sendTimeout bounds one attempt, from the DNS lookup to the last reply.
const sendTimeout = 10 * time.Second

// A sender transmits messages to one URL, in the protocol and format of its service.
type sender interface {
	send(ctx context.Context, message Message) error
}

// A Destination is one notify or heartbeat URL, with its status and backoff.
type Destination struct {
	// Name is safe to show. ID identifies the same URL later without revealing it.
	Name, ID string
	sender   sender

	mu                  sync.Mutex
	status              Status
	consecutiveFailures int
	nextAttemptAt       time.Time
}

// Status is the result of the latest attempts at a destination.
type Status struct {
	Name     string     `json:"name"`
	LastSent *time.Time `json:"last_sent,omitempty"`
	// Error and FailingSince are set if the latest attempt failed.
	Error        string     `json:"error,omitempty"`
	FailingSince *time.Time `json:"failing_since,omitempty"`
}

// New validates a notify URL. It opens no connection.
func New(name, address string) (*Destination, error) {
	return newDestination(name, address, func(parsed *url.URL) (sender, error) {
		if parsed.Scheme == "smtp" || parsed.Scheme == "smtps" {
			return newMailSender(parsed)
		}
		return newWebhookSender(parsed)
	})
}

// NewHeartbeat validates a heartbeat URL. Its Send makes a GET request, and ignores the message.
func NewHeartbeat(name, address string) (*Destination, error) {
	return newDestination(name, address, newHeartbeatSender)
}

func newDestination(name, address string, newSender func(*url.URL) (sender, error)) (*Destination, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" {
		return nil, errors.New("it is not a URL; if it has a password, percent-encode the special characters in that")
	}
	sum := sha256.Sum256([]byte(address))
	destination := &Destination{Name: name + " (" + parsed.Scheme + ")", ID: hex.EncodeToString(sum[:4])}
	destination.sender, err = newSender(parsed)
	if err != nil {
		return nil, err
	}
	return destination, nil
}

// Send makes one attempt, and records its result in the status. The error is safe to log.
func (d *Destination) Send(ctx context.Context, message Message) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	err := d.sender.send(ctx, sanitizeMessage(message))

	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now().UTC()
	if err == nil {
		d.status = Status{LastSent: &now}
		d.consecutiveFailures = 0
		d.nextAttemptAt = time.Time{}
		return nil
	}
	d.consecutiveFailures++
	delay := backoff.Delay(d.consecutiveFailures, 2*time.Second, 5*time.Minute)
	if response, ok := errors.AsType[*statusError](err); ok {
		delay = max(delay, min(response.retryAfter, time.Hour))
	}
	d.nextAttemptAt = now.Add(delay)
	d.status.Error = describeError(err)
	d.status.FailingSince = cmp.Or(d.status.FailingSince, &now)
	return errors.New(d.status.Error)
}

// SendTest sends a message that a person can see at the destination, and leaves no alert open there.
func (d *Destination) SendTest(ctx context.Context) error {
	message := Message{
		AlertID: "test " + time.Now().UTC().Format(time.RFC3339Nano),
		Kind:    "test",
		Title:   "Postern: test",
		Text:    "Postern: this is a test. Messages about webhook problems will come here.",
	}
	// PagerDuty accepts and drops a resolve event that matches no open alert.
	if _, ok := d.sender.(*pagerDutySender); ok {
		message.State = Open
		if err := d.Send(ctx, message); err != nil {
			return err
		}
	}
	message.State = Resolved
	return d.Send(ctx, message)
}

// Ready reports false while the destination is backing off after a failure.
func (d *Destination) Ready() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return !time.Now().Before(d.nextAttemptAt)
}

// Status returns a copy of the destination's status.
func (d *Destination) Status() Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	status := d.status
	status.Name = d.Name
	return status
}
