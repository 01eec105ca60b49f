package apitest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// Paddle serves one account's notifications and their destinations.
type Paddle struct {
	Server
	destinations  []paddleDestination
	notifications []paddleNotification
}

type paddleDestination struct {
	ID     string `json:"id"`
	Secret string `json:"endpoint_secret_key"`
}

type paddleNotification struct {
	ID          string          `json:"id"`
	Destination string          `json:"notification_setting_id"`
	OccurredAt  time.Time       `json:"occurred_at"`
	Payload     json.RawMessage `json:"payload"`
}

// StartPaddle serves an account that has a destination for each secret.
func StartPaddle(t *testing.T, key string, secrets ...string) *Paddle {
	p := new(Paddle)
	for i, secret := range secrets {
		p.destinations = append(p.destinations, paddleDestination{fmt.Sprint("ntfset_", i), secret})
	}
	p.start(t, key, p.serve)
	return p
}

// Add records a notification to the destination that has this secret, and returns its webhook's body.
func (p *Paddle) Add(secret, eventID, kind string, at time.Time) (body string) {
	p.change(func() {
		id := fmt.Sprint("ntf_", len(p.notifications))
		body = fmt.Sprintf(
			`{"event_id":%q,"event_type":%q,"occurred_at":%q,"notification_id":%q,"data":{"id":"txn_%s","customer_id":"ctm_1"}}`,
			eventID,
			kind,
			at.UTC().Format(time.RFC3339Nano),
			id,
			eventID,
		)
		to := p.destinations[slices.IndexFunc(p.destinations, func(d paddleDestination) bool { return d.Secret == secret })]
		p.notifications = append(p.notifications, paddleNotification{id, to.ID, at.UTC(), json.RawMessage(body)})
	})
	return body
}

func (p *Paddle) serve(w http.ResponseWriter, r *http.Request) {
	assert.Equal(p.t, "1", r.Header.Get("Paddle-Version"))
	fail := func(status int, code string) {
		writeJSON(
			w,
			status,
			object{"error": object{"type": "request_error", "code": code}, "meta": object{"request_id": "req-1"}},
		)
	}
	switch _, allowed := p.spend(); {
	case !allowed:
		w.Header().Set("Retry-After", fmt.Sprint(math.Ceil(p.reset.Sub(p.now).Seconds())))
		fail(http.StatusTooManyRequests, "too_many_requests")
	case !p.hasKey(r):
		fail(http.StatusForbidden, "invalid_token")
	case r.URL.Path == "/notification-settings":
		p.checkQuery(r, "after per_page order_by active traffic_source")
		listPaddle(
			w,
			r,
			p.destinations,
			func(d paddleDestination) string { return d.ID },
			func(paddleDestination) bool { return true },
		)
	case r.URL.Path == "/notifications":
		p.checkQuery(r, "after per_page order_by notification_setting_id search status filter from to")
		assert.Equal(p.t, "id[DESC]", cmp.Or(r.FormValue("order_by"), "id[DESC]"))
		listPaddle(
			w,
			r,
			p.notifications,
			func(n paddleNotification) string { return n.ID },
			func(n paddleNotification) bool {
				destinations := strings.Split(cmp.Or(r.FormValue("notification_setting_id"), n.Destination), ",")
				return slices.Contains(destinations, n.Destination) && p.within(r, n.OccurredAt, "from", "to")
			},
		)
	default:
		fail(http.StatusNotFound, "invalid_url")
	}
}

// listPaddle gives a link to the next page even on the last, as Paddle does.
func listPaddle[T any](w http.ResponseWriter, r *http.Request, all []T, id func(T) string, wanted func(T) bool) {
	size, query := pageSize(r, "per_page", 50, 200), r.URL.Query()
	page, more := pageOf(all, id, query.Get("after"), size, wanted)
	if len(page) > 0 {
		query.Set("after", id(page[len(page)-1]))
	}
	next := "http://" + r.Host + r.URL.Path + "?" + query.Encode()
	writeJSON(
		w,
		http.StatusOK,
		object{"data": page, "meta": object{"pagination": object{"per_page": size, "next": next, "has_more": more}}},
	)
}
