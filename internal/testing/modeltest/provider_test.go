package modeltest

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"time"
)

// The event types, by what the endpoint does with them.
const (
	queuedType   = "charge.updated"
	awaitedType  = "checkout.session.completed"
	inlineType   = "invoice.created"
	unwantedType = "balance.available"
)

type secret struct{ value, label string }

// secrets holds a rotation, another mode, and two that stand in for nothing.
var secrets = []secret{
	{"whsec_old", "live"}, {"whsec_new", "live"}, {"whsec_test", "test"}, {"whsec_lone", ""}, {"whsec_other", ""},
}

// sign follows Stripe's documentation and shares no code with the verifier.
func (s secret) sign(body string, at time.Time) string {
	mac := hmac.New(sha256.New, []byte(s.value))
	fmt.Fprintf(mac, "%d.%s", at.Unix(), body)
	return fmt.Sprintf("v1=%x", mac.Sum(nil))
}

func signatureHeader(body string, at time.Time, signers ...secret) string {
	header := fmt.Sprint("t=", at.Unix())
	for _, signer := range signers {
		header += "," + signer.sign(body, at)
	}
	return header
}

// A change is something that happened at the provider. Twins report the same one.
type change struct {
	kind, customer, object string
	amount                 int
}

// A payload is one event as the provider knows it.
type payload struct {
	change
	id      string
	created time.Time
	// poison makes the app fail on it in any mood.
	poison bool
}

// body has spacing and escapes that would not survive being parsed and encoded again.
func (p payload) body() string {
	return fmt.Sprintf(`{"id": %q,  "type":%q, "created":%d, "request":{"id":"req_%d"},`+"\r\n"+
		`"data":{"object":{"id":%q, "customer":%q, "amount":%d.0, "name":"é\u00e9"}}}`+"\n",
		p.id, p.kind, p.created.Unix(), p.amount, p.object, p.customer, p.amount)
}
