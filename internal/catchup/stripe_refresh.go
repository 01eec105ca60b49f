package catchup

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"go.uber.org/zap"
	"golang.org/x/net/http/httpguts"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// A refresh gives up soon, since it holds a slot and the event's own retries go on from there.
const (
	refreshTries   = 2
	refreshTimeout = time.Second
)

func (s *stripe) Refresh(ctx context.Context, evt *event.Event, body []byte) ([]byte, error) {
	// A key cannot read the objects of the other mode.
	switch livemode := gjson.GetBytes(body, "livemode").Type; {
	case livemode == gjson.True && s.KeyScope() == store.TestAccount:
		s.testKeyWarning.Do(func() { s.log.Warn("live events are not refreshed, because api_key is a test key") })
		return nil, nil
	case livemode == gjson.False && s.KeyScope() == store.LiveAccount:
		return nil, nil
	}
	snapshot := gjson.GetBytes(body, "data.object")
	kind := snapshot.Get("object").String()
	path, known := pathOf(kind, snapshot)
	if !known {
		return nil, nil
	}
	header := http.Header{}
	for name, member := range map[string]string{"Stripe-Version": "api_version", "Stripe-Account": "account", "Stripe-Context": "context"} {
		if value := gjson.GetBytes(body, member).String(); value != "" {
			if !httpguts.ValidHeaderFieldValue(value) {
				return nil, nil
			}
			header.Set(name, value)
		}
	}
	// A context already leads to the account.
	if header.Get("Stripe-Account") != "" {
		header.Del("Stripe-Context")
	}

	got, err := s.do(
		ctx,
		call{resource: kind, path: path, header: header, tries: refreshTries, waitTimeout: refreshTimeout},
	)
	if isPermanent(err) {
		s.log.Warn(
			"delivering the snapshot, because its object cannot be fetched",
			zap.String("event_id", evt.ID),
			zap.Error(err),
		)
		return nil, nil
	}
	current := got.body
	switch object := gjson.ParseBytes(current); {
	case err != nil:
		return nil, err
	case !gjson.ValidBytes(current) || object.Get("id").String() != snapshot.Get("id").String():
		return nil, errors.New("the answer of Stripe's API is not the object that was asked for")
	case object.Get("deleted").Bool() || differ(object.Get("livemode"), gjson.GetBytes(body, "livemode")):
		return nil, nil
	default:
		return sjson.SetRawBytes(body, "data.object", []byte(strings.TrimSpace(string(current))))
	}
}

// differ reports whether two values are both booleans, and not the same one.
func differ(a, b gjson.Result) bool { return a.IsBool() && b.IsBool() && a.Bool() != b.Bool() }

// pathOf returns where the API has an object, if it is of a kind that can be fetched.
func pathOf(kind string, object gjson.Result) (path string, known bool) {
	for _, template := range strings.Fields(resources[kind]) {
		segments := strings.Split(template, "/")
		for i, segment := range segments {
			if member, isMember := strings.CutPrefix(segment, ":"); isMember {
				segments[i] = pathSegment(object.Get(member))
			}
		}
		if !slices.Contains(segments, "") {
			return "/v1/" + strings.Join(segments, "/"), true
		}
	}
	return "", false
}

// pathSegment gives "" for an ID that no escaping would keep in its place.
func pathSegment(id gjson.Result) string {
	if id.IsObject() {
		id = id.Get("id")
	}
	if id.Type != gjson.String || strings.Trim(id.Str, ".") == "" {
		return ""
	}
	return url.PathEscape(id.Str)
}

// resources gives each kind's paths under /v1/, as stripe-go has them. A colon
// names one of the object's members, and the first path whose members are all there counts.
var resources = map[string]string{
	"account":                       "accounts/:id",
	"application_fee":               "application_fees/:id",
	"bank_account":                  "accounts/:account/external_accounts/:id customers/:customer/sources/:id",
	"billing.credit_grant":          "billing/credit_grants/:id",
	"billing.meter":                 "billing/meters/:id",
	"billing_portal.configuration":  "billing_portal/configurations/:id",
	"capability":                    "accounts/:account/capabilities/:id",
	"card":                          "accounts/:account/external_accounts/:id customers/:customer/sources/:id",
	"cash_balance":                  "customers/:customer/cash_balance",
	"charge":                        "charges/:id",
	"checkout.session":              "checkout/sessions/:id",
	"climate.order":                 "climate/orders/:id",
	"coupon":                        "coupons/:id",
	"credit_note":                   "credit_notes/:id",
	"customer":                      "customers/:id",
	"dispute":                       "disputes/:id",
	"fee_refund":                    "application_fees/:fee/refunds/:id",
	"financial_connections.account": "financial_connections/accounts/:id",
	"identity.verification_session": "identity/verification_sessions/:id",
	"invoice":                       "invoices/:id",
	"invoice_payment":               "invoice_payments/:id",
	"invoiceitem":                   "invoiceitems/:id",
	"issuing.authorization":         "issuing/authorizations/:id",
	"issuing.card":                  "issuing/cards/:id",
	"issuing.cardholder":            "issuing/cardholders/:id",
	"issuing.dispute":               "issuing/disputes/:id",
	"issuing.token":                 "issuing/tokens/:id",
	"issuing.transaction":           "issuing/transactions/:id",
	"mandate":                       "mandates/:id",
	"payment_intent":                "payment_intents/:id",
	"payment_link":                  "payment_links/:id",
	"payment_method":                "payment_methods/:id",
	"payout":                        "payouts/:id",
	"person":                        "accounts/:account/persons/:id",
	"plan":                          "plans/:id",
	"price":                         "prices/:id",
	"product":                       "products/:id",
	"promotion_code":                "promotion_codes/:id",
	"quote":                         "quotes/:id",
	"radar.early_fraud_warning":     "radar/early_fraud_warnings/:id",
	"refund":                        "refunds/:id",
	"reporting.report_run":          "reporting/report_runs/:id",
	"review":                        "reviews/:id",
	"setup_intent":                  "setup_intents/:id",
	"source":                        "sources/:id",
	"subscription":                  "subscriptions/:id",
	"subscription_schedule":         "subscription_schedules/:id",
	"tax_id":                        "customers/:customer/tax_ids/:id tax_ids/:id",
	"tax_rate":                      "tax_rates/:id",
	"terminal.reader":               "terminal/readers/:id",
	"test_helpers.test_clock":       "test_helpers/test_clocks/:id",
	"topup":                         "topups/:id",
	"transfer":                      "transfers/:id",
	"treasury.financial_account":    "treasury/financial_accounts/:id",
	"treasury.inbound_transfer":     "treasury/inbound_transfers/:id",
	"treasury.outbound_payment":     "treasury/outbound_payments/:id",
	"treasury.outbound_transfer":    "treasury/outbound_transfers/:id",
}
