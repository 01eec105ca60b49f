package catchup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddy-postern/postern/internal/event"
)

// GoCardless lists webhooks as well as events. The webhooks are read, because they have the
// very batch that a retry will bring, and a signature that shows whose they are.
var goCardlessAPI = &API{URL: "https://api.gocardless.com", Open: openGoCardless}

// goCardlessPageSize is below the limit of 500, since each webhook is a whole batch of events.
const goCardlessPageSize = "100"

// goCardlessHeaders are those of a webhook's that go with it. Origin tells an app whether it is live.
var goCardlessHeaders = []string{"Content-Type", "Origin", "User-Agent", "Webhook-Signature"}

type goCardless struct{ *client }

func openGoCardless(options Options) (Source, error) {
	if !bearerToken.MatchString(options.Key) {
		return nil, errors.New("this is not a GoCardless access token, which has no spaces or line breaks")
	}
	return &goCardless{newClient(options, dialect{
		name: "GoCardless", explain: explainGoCardless, limitedUntil: goCardlessLimitedUntil,
		header: http.Header{"Accept": {"application/json"}, "Gocardless-Version": {"2015-07-06"}},
	})}, nil
}

func explainGoCardless(failure *apiError, _ http.Header, body []byte) {
	answer := gjson.GetBytes(body, "error")
	failure.code, failure.requestID = cmp.Or(
		answer.Get("errors.0.reason").Str,
		answer.Get("type").Str,
	), answer.Get(
		"request_id",
	).Str
	if failure.keyWrong {
		failure.advice = "a sandbox token needs api_url https://api-sandbox.gocardless.com"
	}
}

func goCardlessLimitedUntil(header http.Header) time.Time {
	for _, layout := range []string{time.RFC1123Z, time.RFC1123} {
		reset, err := time.Parse(layout, header.Get("Ratelimit-Reset"))
		if err == nil && header.Get("Ratelimit-Remaining") == "0" {
			return reset
		}
	}
	return time.Time{}
}

// Reach is how long GoCardless keeps events. It does not say how long it keeps webhooks.
func (g *goCardless) Reach() time.Duration { return 18 * 30 * 24 * time.Hour }

func (g *goCardless) Page(ctx context.Context, period Period, cursor string) (entries []Entry, next string, err error) {
	query := url.Values{"limit": {goCardlessPageSize}, "created_at[gte]": {period.Since.Std().Format(time.RFC3339)}}
	if period.Until != 0 {
		query.Set("created_at[lte]", period.Until.Std().Format(time.RFC3339))
	}
	if cursor != "" {
		query.Set("after", cursor)
	}
	got, err := g.list(ctx, "webhooks", "/webhooks", query.Encode())
	if err != nil {
		return nil, "", err
	}
	var page struct {
		Webhooks []struct {
			CreatedAt  time.Time       `json:"created_at"`
			IsTest     bool            `json:"is_test"`
			Successful bool            `json:"successful"`
			Headers    json.RawMessage `json:"request_headers"`
			Body       string          `json:"request_body"`
		} `json:"webhooks"`
		Meta struct {
			Cursors *struct {
				After string `json:"after"`
			} `json:"cursors"`
		} `json:"meta"`
	}
	if json.Unmarshal(got.body, &page) != nil || page.Webhooks == nil || page.Meta.Cursors == nil {
		return nil, "", g.notAList("webhooks")
	}
	for _, webhook := range page.Webhooks {
		// A test from the dashboard has invented events, which no app misses.
		if webhook.IsTest {
			continue
		}
		header := http.Header{"Content-Type": {"application/json"}}
		for name, value := range gjson.ParseBytes(webhook.Headers).Map() {
			if slices.Contains(goCardlessHeaders, http.CanonicalHeaderKey(name)) {
				header.Set(name, value.String())
			}
		}
		entries = append(
			entries,
			Entry{
				At:     event.At(webhook.CreatedAt),
				Header: header,
				Body:   []byte(webhook.Body),
				Signed: true,
				Failed: !webhook.Successful,
			},
		)
	}
	return entries, page.Meta.Cursors.After, nil
}
