package catchup

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/verifier"
)

// Paddle's list of events has every type, and no notification_id. Its list of
// notifications has just what one destination was sent, so that is the one to read.
var paddleAPI = &API{URL: "https://api.paddle.com", Open: openPaddle}

// paddlePageSize is the most that Paddle allows.
const paddlePageSize = "200"

var errNoPaddleDestination = errors.New(
	"no notification destination in the account of api_key has the endpoint's secret; " +
		"check that both are from the same Paddle account, and both live or both sandbox",
)

type paddle struct {
	*client
	secrets []*verifier.Key
}

func openPaddle(options Options) (Source, error) {
	// Keys from before 2025 have no prefix.
	if !bearerToken.MatchString(options.Key) || strings.HasPrefix(options.Key, "pdl_ntfset_") {
		return nil, errors.New(
			"this is not a Paddle API key; use one that can read notifications and notification settings",
		)
	}
	return &paddle{
		newClient(
			options,
			dialect{name: "Paddle", header: http.Header{"Paddle-Version": {"1"}}, explain: explainPaddle},
		),
		options.Secrets,
	}, nil
}

func explainPaddle(failure *apiError, _ http.Header, body []byte) {
	failure.code, failure.requestID = gjson.GetBytes(
		body,
		"error.code",
	).Str, gjson.GetBytes(
		body,
		"meta.request_id",
	).Str
	// Only the code tells a wrong key from one that lacks a permission.
	if failure.code == "invalid_token" || strings.HasPrefix(failure.code, "authentication_") {
		failure.keyWrong, failure.keyRefused = true, true
	}
	if failure.keyRefused {
		failure.advice = "it needs notification.read and notification_setting.read, and a sandbox key needs api_url https://sandbox-api.paddle.com"
	}
}

func (p *paddle) Reach() time.Duration { return 90 * 24 * time.Hour }

// Page has the query of the next page as its cursor.
func (p *paddle) Page(ctx context.Context, period Period, cursor string) (entries []Entry, next string, err error) {
	if cursor == "" {
		if cursor, err = p.firstQuery(ctx, period); err != nil {
			return nil, "", err
		}
	}
	notifications, next, err := paddlePage[struct {
		OccurredAt time.Time       `json:"occurred_at"`
		Payload    json.RawMessage `json:"payload"`
	}](ctx, p, "notifications", cursor)
	header := http.Header{"Content-Type": {"application/json"}}
	for _, notification := range notifications {
		entries = append(
			entries,
			Entry{At: event.At(notification.OccurredAt), Header: header, Body: notification.Payload},
		)
	}
	return entries, next, err
}

func (p *paddle) firstQuery(ctx context.Context, period Period) (string, error) {
	destinations, err := p.destinations(ctx)
	query := url.Values{
		"notification_setting_id": {strings.Join(destinations, ",")}, "from": {period.Since.Std().Format(time.RFC3339)},
		"order_by": {"id[DESC]"}, "per_page": {paddlePageSize},
	}
	if period.Until != 0 {
		query.Set("to", period.Until.Std().Format(time.RFC3339))
	}
	return query.Encode(), err
}

// destinations returns the IDs of those that have one of the endpoint's secrets. Finding
// them in this way also keeps a sandbox's events from going out under a live secret.
func (p *paddle) destinations(ctx context.Context) (ids []string, err error) {
	// maxPages is far more than an account needs, where only 10 destinations can be active.
	const maxPages = 10
	query := "per_page=" + paddlePageSize
	for pages := 0; query != "" && pages < maxPages; pages++ {
		settings, next, err := paddlePage[struct {
			ID     string `json:"id"`
			Secret string `json:"endpoint_secret_key"`
		}](ctx, p, "notification-settings", query)
		if err != nil {
			return nil, err
		}
		for _, setting := range settings {
			if p.hasSecret(setting.Secret) {
				ids = append(ids, setting.ID)
			}
		}
		query = next
	}
	if ids == nil {
		return nil, errNoPaddleDestination
	}
	return ids, nil
}

func (p *paddle) hasSecret(secret string) bool {
	provider, err := verifier.Lookup("paddle")
	if err != nil {
		return false
	}
	listed, err := verifier.New(provider, verifier.Options{Secrets: []verifier.Secret{{Value: secret}}})
	return err == nil &&
		slices.ContainsFunc(
			p.secrets,
			func(own *verifier.Key) bool { return own.Fingerprint == listed.Keys()[0].Fingerprint },
		)
}

// paddlePage returns a page of any list, and the query of the next page or "". It takes
// only `after` from Paddle's link to that page, so that the key stays with api_url.
func paddlePage[T any](ctx context.Context, p *paddle, resource, query string) (items []T, next string, err error) {
	got, err := p.list(ctx, resource, "/"+resource, query)
	if err != nil {
		return nil, "", err
	}
	var page struct {
		Data []T `json:"data"`
		Meta struct {
			Pagination struct {
				Next    string `json:"next"`
				HasMore *bool  `json:"has_more"`
			} `json:"pagination"`
		} `json:"meta"`
	}
	paging := &page.Meta.Pagination
	if json.Unmarshal(got.body, &page) != nil || paging.HasMore == nil {
		return nil, "", p.notAList(resource)
	}
	if !*paging.HasMore {
		return page.Data, "", nil
	}
	link, err := url.Parse(paging.Next)
	if err != nil || link.Query().Get("after") == "" {
		return nil, "", errStuck
	}
	values, err := url.ParseQuery(query)
	values.Set("after", link.Query().Get("after"))
	return page.Data, values.Encode(), err
}
