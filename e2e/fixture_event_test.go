package e2e

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"time"

	"github.com/stripe/stripe-go/v87/webhook"
)

// secret is a Stripe signing secret, named by the environment variable that
// gives it to every server.
type secret string

const (
	mainSecret  secret = "MAIN_SECRET"
	otherSecret secret = "OTHER_SECRET"
	thirdSecret secret = "THIRD_SECRET"
)

// Every secret and every payload carries one of these, so that a leak is easy
// to find.
const (
	secretMark  = "s3cr3tM4rk"
	payloadMark = "p4yl04dM4rk"
)

func (s secret) value() string { return "whsec_" + secretMark + string(s) }

// option returns the Caddyfile line that gives an endpoint this secret.
func (s secret) option() string { return "secret {env." + string(s) + "}" }

// labelled is like option for a secret with a label.
func (s secret) labelled(label string) string { return s.option() + " " + label }

// event is a Stripe snapshot event.
type event struct {
	id, kind, apiVersion, account, requestID string
	livemode                                 bool
	created                                  time.Time

	objectID, customer, description string
	amountRefunded                  int
}

// newEvent returns an event about an object of its own. All such events have
// one customer, and so reach the app one at a time, in the order sent.
func newEvent(id string) event {
	return event{
		id:          id,
		kind:        "charge.succeeded",
		apiVersion:  "2025-09-30.clover",
		requestID:   "req_" + id,
		created:     time.Now(),
		objectID:    "ch_" + id,
		customer:    "cus_usual",
		description: payloadMark,
	}
}

func (e event) ofType(kind string) event {
	e.kind = kind
	return e
}

func (e event) forCustomer(customer string) event {
	e.customer = customer
	return e
}

// body is indented as Stripe's are, so that re-encoding on the way would show.
func (e event) body() []byte {
	account := "null"
	if e.account != "" {
		account = fmt.Sprintf("%q", e.account)
	}
	return fmt.Appendf(nil, `{
  "id": %q,
  "object": "event",
  "account": %s,
  "api_version": %q,
  "created": %d,
  "data": {
    "object": {
      "id": %q,
      "object": "charge",
      "amount_refunded": %d,
      "customer": %q,
      "description": %q
    }
  },
  "livemode": %t,
  "request": {"id": %q, "idempotency_key": null},
  "type": %q
}`, e.id, account, e.apiVersion, e.created.Unix(), e.objectID, e.amountRefunded,
		e.customer, e.description, e.livemode, e.requestID, e.kind)
}

// request returns the event as Stripe would send it now to the usual endpoint.
func (e event) request() request { return signedRequest(e.body()) }

// signedRequest is like event.request for any body.
func signedRequest(body []byte) request {
	return request{
		method: http.MethodPost,
		path:   hookPath,
		header: http.Header{"Content-Type": {"application/json; charset=utf-8"}},
		body:   body,
	}.signedBy(mainSecret)
}

// signedBy replaces the signature. Stripe signs with two secrets during a rotation.
func (r request) signedBy(secrets ...secret) request { return r.signedAt(time.Now(), secrets...) }

func (r request) signedAt(at time.Time, secrets ...secret) request {
	header := fmt.Sprintf("t=%d", at.Unix())
	for _, s := range secrets {
		header += ",v1=" + hex.EncodeToString(webhook.ComputeSignature(at, r.body, s.value()))
	}
	return r.withHeader(signatureHeader, header)
}

func (r request) unsigned() request {
	r.header = r.header.Clone()
	r.header.Del(signatureHeader)
	return r
}
