package catchup

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/verifier"
)

var stripeAPI = &API{
	URL: "https://api.stripe.com", Open: openStripe, ReadScope: readStripeScope, ListsEverything: true, Refreshes: true,
}

// stripePageSize is the most that Stripe allows.
const stripePageSize = "100"

var stripeKey = regexp.MustCompile(`^[sr]k_[!-~]+$`)

type stripe struct {
	*client
	testKeyWarning sync.Once
}

func openStripe(options Options) (Source, error) {
	if !stripeKey.MatchString(options.Key) {
		return nil, errors.New(
			"this is not a Stripe API key; use a restricted key with read access, which begins with rk_",
		)
	}
	return &stripe{client: newClient(options, dialect{name: "Stripe", explain: explainStripe})}, nil
}

func explainStripe(failure *apiError, header http.Header, body []byte) {
	failure.code, failure.requestID = gjson.GetBytes(body, "error.code").Str, header.Get("Request-Id")
	// A connected account that has revoked access is not the key's fault.
	failure.keyRefused = failure.keyRefused && failure.code != "account_invalid"
	// Stripe's false says that a write would do nothing again. A read that was limited or failed is always worth another try.
	failure.retry = failure.retry || header.Get("Stripe-Should-Retry") == "true"
}

// readStripeScope returns zero for a thin event, since its destination gets none of the events that the API lists.
func readStripeScope(envelope *verifier.Envelope) store.EventScope {
	if envelope.Live == nil || len(envelope.Snapshot) == 0 {
		return 0
	}
	// The first of Account is the field `account`, which only a connected account's event has.
	isConnected := envelope.Account[0] != ""
	switch isLive := *envelope.Live; {
	case isConnected && isLive:
		return store.LiveConnect
	case isConnected:
		return store.TestConnect
	case isLive:
		return store.LiveAccount
	default:
		return store.TestAccount
	}
}

func (s *stripe) KeyScope() store.EventScope {
	switch afterKind := s.key[len("sk_"):]; {
	case strings.HasPrefix(afterKind, "live_"):
		return store.LiveAccount
	case strings.HasPrefix(afterKind, "test_"):
		return store.TestAccount
	default:
		return 0
	}
}

func (s *stripe) Reach() time.Duration { return 30 * 24 * time.Hour }

func (s *stripe) Page(ctx context.Context, period Period, cursor string) (entries []Entry, next string, err error) {
	query := url.Values{"limit": {stripePageSize}, "created[gte]": {strconv.FormatInt(period.Since.Std().Unix(), 10)}}
	if period.Until != 0 {
		query.Set("created[lte]", strconv.FormatInt(period.Until.Std().Unix(), 10))
	}
	if cursor != "" {
		query.Set("starting_after", cursor)
	}
	got, err := s.list(ctx, "event", "/v1/events", query.Encode())
	if err != nil {
		return nil, "", err
	}
	var page struct {
		Data    []json.RawMessage `json:"data"`
		HasMore *bool             `json:"has_more"`
	}
	if json.Unmarshal(got.body, &page) != nil || page.HasMore == nil {
		return nil, "", s.notAList("events")
	}
	header := http.Header{"Content-Type": {"application/json; charset=utf-8"}}
	for _, raw := range page.Data {
		entries = append(
			entries,
			Entry{At: event.At(time.Unix(gjson.GetBytes(raw, "created").Int(), 0)), Header: header, Body: raw},
		)
	}
	if *page.HasMore {
		if len(entries) > 0 {
			next = gjson.GetBytes(entries[len(entries)-1].Body, "id").String()
		}
		if next == "" {
			return nil, "", errStuck
		}
	}
	return entries, next, nil
}
