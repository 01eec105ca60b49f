package main

import (
	"fmt"
	"time"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/testing/load"
	"github.com/caddy-postern/postern/verifier"
)

const (
	// historySpan is inside the default keep, so that nothing expires during a run.
	historySpan = 6 * 24 * time.Hour
	// minStored is the shortest history that has every feature.
	minStored = 1000

	mainEndpoint = "shop"
	// One event in ten goes to a side endpoint, of which this is the first.
	sideEndpoint = "connect"

	// The oldest hundredth of the main endpoint's events came under oldLabel.
	oldLabel = "old"
	newLabel = "new"

	// rareType and earlyCustomer occur only among the oldest events, which a
	// search reaches last.
	rareType      = "account.application.deauthorized"
	earlyCustomer = "cus_early"
	// scatteredType, scatteredCustomer and the dead each have about scatterCount
	// events, evenly spread: one page, so that a search must also go to the end.
	scatteredType     = "charge.dispute.created"
	scatteredCustomer = "cus_scattered"
	scatterCount      = 50
)

var commonTypes = []string{
	"charge.succeeded", "charge.failed", "charge.refunded", "charge.updated", "charge.captured",
	"checkout.session.completed", "checkout.session.expired", "customer.created", "customer.updated",
	"customer.subscription.created", "customer.subscription.updated", "customer.subscription.deleted",
	"invoice.created", "invoice.finalized", "invoice.paid", "invoice.payment_failed", "invoice.payment_succeeded",
	"invoice.upcoming", "invoice.updated", "payment_intent.created", "payment_intent.succeeded",
	"payment_intent.payment_failed", "payment_method.attached", "payment_method.detached",
	"payout.created", "payout.paid", "refund.created", "setup_intent.succeeded",
}

// A history is a busy shop's last few days: nearly all delivered, a few dead,
// and the newest hundredth pending. It is immutable.
type history struct {
	count                            int
	sideEndpoints                    []string
	start                            event.Time
	oldSecret, newSecret, sideSecret *verifier.Verifier
}

// newHistory derives its three secrets from the usual one, as site does.
func newHistory(count, endpoints int) (*history, error) {
	var err error
	h := &history{count: count, start: event.Now().Add(-historySpan), sideEndpoints: []string{sideEndpoint}}
	for n := 3; n <= endpoints; n++ {
		h.sideEndpoints = append(h.sideEndpoints, fmt.Sprint(sideEndpoint, n))
	}
	for label, into := range map[string]**verifier.Verifier{oldLabel: &h.oldSecret, newLabel: &h.newSecret, sideEndpoint: &h.sideSecret} {
		*into, err = stripeSecret(secret+label, label)
		if err != nil {
			return nil, err
		}
	}
	return h, nil
}

// site has the endpoints that the history came through. Pause them first, since the app is down.
func (h *history) site() string {
	const block = "postern /webhooks/%[1]s stripe {\nname %[1]s\n%s\nto {$APP}\n}\n"
	secretLine := func(label string) string { return fmt.Sprintf("secret {env.SECRET}%[1]s %[1]s\n", label) }
	site := fmt.Sprintf(block, mainEndpoint, secretLine(oldLabel)+secretLine(newLabel))
	for _, name := range h.sideEndpoints {
		site += fmt.Sprintf(block, name, secretLine(sideEndpoint))
	}
	return site
}

func (h *history) eventID(serial int) string { return fmt.Sprintf("evt_%024d", serial) }

func (h *history) received(serial int) event.Time {
	return h.start.Add(historySpan / time.Duration(h.count) * time.Duration(serial))
}

func (h *history) nth(serial int) seed {
	s := seed{endpoint: mainEndpoint, secret: h.newSecret, received: h.received(serial), state: event.Delivered}
	switch {
	case serial%10 == 9:
		s.endpoint, s.secret = h.sideEndpoints[serial/10%len(h.sideEndpoints)], h.sideSecret
	case serial < h.count/100:
		s.secret = h.oldSecret
	}

	kind := commonTypes[serial%len(commonTypes)]
	customer := fmt.Sprintf("cus_%014d", serial*load.CustomerStride%(h.count/5))
	switch place := serial % (h.count / scatterCount); {
	case serial < 3:
		kind, customer = rareType, earlyCustomer
	case serial >= h.count-h.count/100:
		s.state = event.Pending
	case place == 5:
		s.state = event.Dead
	case place == 6:
		kind = scatteredType
	case place == 7:
		customer = scatteredCustomer
	}

	s.body = fmt.Appendf(nil, `{"id":%q,"object":"event","api_version":"2025-09-30.clover","created":%d,`+
		`"data":{"object":{"id":"ch_%024d","amount":1900,"customer":%q}},"livemode":true,"type":%q}`,
		h.eventID(serial), s.received.Std().Unix(), serial, customer, kind)
	return s
}
