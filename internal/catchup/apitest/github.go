package apitest

import (
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"
)

// GitHub serves one webhook's deliveries.
type GitHub struct {
	Server
	path string

	send       func(guid string) int
	deliveries []githubDelivery
	appID      string
	appKey     *rsa.PublicKey
}

type githubDelivery struct {
	ID          uint64    `json:"id"`
	GUID        string    `json:"guid"`
	DeliveredAt time.Time `json:"delivered_at"`
	Redelivery  bool      `json:"redelivery"`
	Status      string    `json:"status"`
	StatusCode  int       `json:"status_code"`
	Event       string    `json:"event"`
}

func (d githubDelivery) id() string { return strconv.FormatUint(d.ID, 10) }

// StartGitHub serves the webhook at a path such as /repos/o/r/hooks/1. Its redeliveries succeed until OnRedelivery.
func StartGitHub(t *testing.T, key, path string) *GitHub {
	g := &GitHub{path: path, send: func(string) int { return http.StatusOK }}
	g.start(t, key, g.serve)
	return g
}

// HookURL is the value for api_url.
func (g *GitHub) HookURL() string { return g.URL + g.path }

// BelongToApp makes it accept an app's JSON Web Tokens.
func (g *GitHub) BelongToApp(id string, key *rsa.PublicKey) {
	g.change(func() { g.appID, g.appKey = id, key })
}

// OnRedelivery sets what makes a redelivery. Send returns the status of the answer, zero
// for none, or a negative number for a redelivery that is accepted and never made.
func (g *GitHub) OnRedelivery(send func(guid string) int) { g.change(func() { g.send = send }) }

// Add records an event's first delivery. Status is zero if it got no answer.
func (g *GitHub) Add(guid, event string, at time.Time, status int) {
	g.change(func() { g.record(githubDelivery{GUID: guid, Event: event}, at, status) })
}

func (g *GitHub) record(delivery githubDelivery, at time.Time, status int) {
	// The IDs are too large for a float64.
	delivery.ID = 1<<61 + uint64(len(g.deliveries))
	delivery.DeliveredAt, delivery.StatusCode, delivery.Status = at.UTC().Truncate(
		time.Second,
	), status, fmt.Sprint(
		"Invalid HTTP Response: ",
		status,
	)
	switch status / 100 {
	case 0:
		delivery.Status = "failed to connect to host"
	case 2:
		delivery.Status = "OK"
	}
	g.deliveries = append(g.deliveries, delivery)
}

// Redelivered returns the GUID of each redelivery that was made, in order.
func (g *GitHub) Redelivered() (guids []string) {
	g.change(func() {
		for _, delivery := range g.deliveries {
			if delivery.Redelivery {
				guids = append(guids, delivery.GUID)
			}
		}
	})
	return guids
}

func (g *GitHub) serve(w http.ResponseWriter, r *http.Request) {
	assert.Equal(g.t, "2022-11-28", r.Header.Get("X-GitHub-Api-Version"))
	remaining, allowed := g.spend()
	w.Header().Set("X-GitHub-Request-Id", "C0DE:1")
	w.Header().Set("X-RateLimit-Remaining", strconv.Itoa(remaining))
	w.Header().Set("X-RateLimit-Reset", strconv.FormatInt(g.reset.Unix(), 10))
	repeated := slices.IndexFunc(
		g.deliveries,
		func(d githubDelivery) bool { return r.URL.Path == g.path+"/deliveries/"+d.id()+"/attempts" },
	)
	switch {
	case !g.hasKey(r) && !g.hasAppToken(r):
		writeJSON(w, http.StatusUnauthorized, object{"message": "Bad credentials"})
	case !allowed:
		writeJSON(w, http.StatusForbidden, object{"message": "API rate limit exceeded"})
	case r.Method == http.MethodGet && r.URL.Path == g.path+"/deliveries":
		g.list(w, r)
	case r.Method == http.MethodPost && repeated >= 0:
		delivery := g.deliveries[repeated]
		delivery.Redelivery = true
		if status := g.send(delivery.GUID); status >= 0 {
			g.record(delivery, g.now, status)
		}
		writeJSON(w, http.StatusAccepted, object{})
	default:
		writeJSON(w, http.StatusNotFound, object{"message": "Not Found"})
	}
}

func (g *GitHub) list(w http.ResponseWriter, r *http.Request) {
	g.checkQuery(r, "per_page cursor")
	size := pageSize(r, "per_page", 30, 100)
	page, more := pageOf(
		g.deliveries,
		githubDelivery.id,
		strings.TrimPrefix(r.FormValue("cursor"), "v1_"),
		size,
		func(githubDelivery) bool { return true },
	)
	link := func(to githubDelivery, relation string) string {
		return fmt.Sprintf("<%s/deliveries?per_page=%d&cursor=v1_%d>; rel=%q", g.HookURL(), size, to.ID, relation)
	}
	var links []string
	if r.FormValue("cursor") != "" {
		links = append(links, link(page[0], "prev"))
	}
	if more {
		links = append(links, link(page[len(page)-1], "next"))
	}
	if links != nil {
		w.Header().Set("Link", strings.Join(links, ", "))
	}
	writeJSON(w, http.StatusOK, page)
}

func (g *GitHub) hasAppToken(r *http.Request) bool {
	parts := strings.Split(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), ".")
	if g.appKey == nil || len(parts) != 3 {
		return false
	}
	part := func(i int) []byte {
		decoded, _ := base64.RawURLEncoding.DecodeString(parts[i]) // what is wrong fails below
		return decoded
	}
	digest, claims, now := sha256.Sum256([]byte(parts[0]+"."+parts[1])), gjson.ParseBytes(part(1)), g.now.Unix()
	return gjson.GetBytes(part(0), "alg").Str == "RS256" && rsa.VerifyPKCS1v15(g.appKey, crypto.SHA256, digest[:], part(2)) == nil &&
		claims.Get("iss").String() == g.appID && claims.Get("iat").Int() <= now && claims.Get("exp").Int() > now &&
		claims.Get("exp").Int() <= now+600
}
