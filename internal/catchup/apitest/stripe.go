package apitest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// Stripe serves one account's events and objects.
type Stripe struct {
	Server
	events  []json.RawMessage
	objects map[string]json.RawMessage
}

// StartStripe serves an account that has no events yet.
func StartStripe(t *testing.T, key string) *Stripe {
	s := &Stripe{objects: map[string]json.RawMessage{}}
	s.start(t, key, s.serve)
	return s
}

// Add records a test-mode event, and returns its webhook's body.
func (s *Stripe) Add(id, kind string, at time.Time) string {
	const format = `{"id":%[1]q,"object":"event","type":%[2]q,"created":%[3]d,"livemode":false,` +
		`"data":{"object":{"id":"ch_%[1]s","object":"charge"}}}`
	body := fmt.Sprintf(format, id, kind, at.Unix())
	s.AddBody(body)
	return body
}

// AddBody records an event that is given as JSON.
func (s *Stripe) AddBody(body string) {
	s.change(func() { s.events = append(s.events, json.RawMessage(body)) })
}

// SetObject serves body at a path such as /v1/charges/ch_1.
func (s *Stripe) SetObject(path, body string) {
	s.change(func() { s.objects[path] = json.RawMessage(body) })
}

func (s *Stripe) serve(w http.ResponseWriter, r *http.Request) {
	fail := func(status int, code, message string) {
		w.Header().Set("Request-Id", "req_1")
		writeJSON(w, status, object{"error": object{"type": "invalid_request_error", "code": code, "message": message}})
	}
	switch _, allowed := s.spend(); {
	case !s.hasKey(r):
		fail(http.StatusUnauthorized, "", "Invalid API Key provided: "+r.Header.Get("Authorization"))
	case !allowed:
		fail(http.StatusTooManyRequests, "rate_limit", "Too many requests.")
	case s.objects[r.URL.EscapedPath()] != nil:
		writeJSON(w, http.StatusOK, s.objects[r.URL.EscapedPath()])
	case r.URL.Path != "/v1/events":
		fail(http.StatusNotFound, "resource_missing", "No such object.")
	default:
		s.checkQuery(r, "limit starting_after created[gte] created[lte]")
		id := func(event json.RawMessage) string { return gjson.GetBytes(event, "id").Str }
		page, more := pageOf(
			s.events,
			id,
			r.FormValue("starting_after"),
			pageSize(r, "limit", 10, 100),
			func(event json.RawMessage) bool {
				created := gjson.GetBytes(event, "created").Int()
				from, _ := strconv.ParseInt(r.FormValue("created[gte]"), 10, 64)
				to, unset := strconv.ParseInt(r.FormValue("created[lte]"), 10, 64)
				return created >= from && (unset != nil || created <= to)
			},
		)
		writeJSON(w, http.StatusOK, object{"object": "list", "data": page, "has_more": more})
	}
}
