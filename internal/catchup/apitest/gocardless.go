package apitest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
)

// GoCardless serves the webhooks that one account sent to all of its URLs.
type GoCardless struct {
	Server
	webhooks []goCardlessWebhook
}

type goCardlessWebhook struct {
	ID         string            `json:"id"`
	CreatedAt  time.Time         `json:"created_at"`
	IsTest     bool              `json:"is_test"`
	Successful bool              `json:"successful"`
	Headers    map[string]string `json:"request_headers"`
	Body       string            `json:"request_body"`
}

// A Batch is a webhook for GoCardless to have sent.
type Batch struct {
	Secret string
	At     time.Time
	// IDs are those of its events, which are all payments.confirmed.
	IDs              []string
	Successful, Test bool
}

// Body returns the webhook's.
func (b Batch) Body() string {
	var events []string
	for _, id := range b.IDs {
		events = append(
			events,
			fmt.Sprintf(`{"id":%q,"resource_type":"payments","action":"confirmed","links":{"payment":"PM%s"}}`, id, id),
		)
	}
	return `{"events":[` + strings.Join(events, ",") + `],"meta":{"webhook_id":"WB123"}}`
}

// StartGoCardless serves an account that has sent nothing yet.
func StartGoCardless(t *testing.T, key string) *GoCardless {
	g := new(GoCardless)
	g.start(t, key, g.serve)
	return g
}

// Add records a webhook.
func (g *GoCardless) Add(batch Batch) {
	signature := hmac.New(sha256.New, []byte(batch.Secret))
	signature.Write([]byte(batch.Body()))
	g.change(func() {
		g.webhooks = append(g.webhooks, goCardlessWebhook{
			ID: fmt.Sprint(
				"WB",
				len(g.webhooks),
			),
			CreatedAt:  batch.At.UTC().Truncate(time.Millisecond),
			IsTest:     batch.Test,
			Successful: batch.Successful,
			Body:       batch.Body(),
			Headers: map[string]string{
				"Origin": "https://api.gocardless.com", "User-Agent": "gocardless-webhook-service/1.2",
				"Content-Type": "application/json", "Webhook-Signature": hex.EncodeToString(signature.Sum(nil)),
			},
		})
	})
}

func (g *GoCardless) serve(w http.ResponseWriter, r *http.Request) {
	fail := func(status int, reason string) {
		writeJSON(
			w,
			status,
			object{
				"error": object{
					"type":       "invalid_api_usage",
					"code":       status,
					"request_id": "req-1",
					"errors":     []object{{"reason": reason}},
				},
			},
		)
	}
	remaining, allowed := g.spend()
	w.Header().Set("RateLimit-Remaining", strconv.Itoa(remaining))
	w.Header().Set("RateLimit-Reset", g.reset.UTC().Format(http.TimeFormat))
	switch {
	case r.Header.Get("GoCardless-Version") != "2015-07-06":
		fail(http.StatusBadRequest, "missing_version_header")
	case !g.hasKey(r):
		fail(http.StatusUnauthorized, "access_token_not_found")
	case !allowed:
		fail(http.StatusTooManyRequests, "rate_limit_exceeded")
	case r.URL.Path != "/webhooks":
		fail(http.StatusNotFound, "path_not_found")
	default:
		g.checkQuery(r, "after before limit successful is_test created_at[gte] created_at[lte]")
		size, cursors := pageSize(r, "limit", 50, 500), object{"before": nil, "after": nil}
		page, more := pageOf(
			g.webhooks,
			func(webhook goCardlessWebhook) string { return webhook.ID },
			r.FormValue("after"),
			size,
			func(webhook goCardlessWebhook) bool {
				return g.within(r, webhook.CreatedAt, "created_at[gte]", "created_at[lte]")
			},
		)
		if more {
			cursors["after"] = page[len(page)-1].ID
		}
		writeJSON(w, http.StatusOK, object{"webhooks": page, "meta": object{"cursors": cursors, "limit": size}})
	}
}
