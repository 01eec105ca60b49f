package catchup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddy-postern/postern/internal/event"
)

// GitHub's API has a delivery's payload only as parsed JSON, and not the bytes that
// were signed. So GitHub is asked to send it again.
var githubAPI = &API{CheckURL: checkGitHubURL, Open: openGitHub, Redelivers: true}

const (
	// githubPageSize is the most that GitHub allows.
	githubPageSize = "100"
	// GitHub asks for a second between writes when there are many, and allows 80 a minute and 500 an hour.
	// So 20 go at once, and then 60 a minute up to the hourly limit.
	githubHourlyLimit = 500
	githubBurst       = 20
	githubInterval    = time.Second
	// githubWriteTries is low, because a request that seemed to fail may have had its effect.
	githubWriteTries = 3
	// githubLimitWait is the least that GitHub asks for after a rate limit that names no time.
	githubLimitWait = time.Minute
)

var (
	githubHook     = regexp.MustCompile(`/(repos/[^/]+/[^/]+/hooks/\d+|orgs/[^/]+/hooks/\d+|app/hook)/?$`)
	githubNextLink = regexp.MustCompile(`<([^>]*)>\s*;\s*rel="next"`)
)

type github struct {
	*client
	writeLimiter *writeLimiter
}

func checkGitHubURL(base string) error {
	if !githubHook.MatchString(base) {
		return errors.New("for github it must name the webhook: https://api.github.com/repos/OWNER/REPO/hooks/ID, " +
			"https://api.github.com/orgs/ORG/hooks/ID or https://api.github.com/app/hook")
	}
	return nil
}

func openGitHub(options Options) (source Source, err error) {
	api := dialect{
		name: "GitHub", explain: explainGitHub, limitedUntil: githubLimitedUntil,
		header: http.Header{"Accept": {"application/vnd.github+json"}, "X-Github-Api-Version": {"2022-11-28"}},
	}
	if strings.HasPrefix(githubHook.FindString(options.URL), "/app/") {
		if api.token, err = githubAppToken(options.Key); err != nil {
			return nil, err
		}
	} else if !bearerToken.MatchString(options.Key) {
		return nil, errors.New(
			"this is not a GitHub access token; an app's private key works only with an api_url that ends in /app/hook",
		)
	}
	// The key is a random token or a private key, so its unsalted hash cannot be reversed.
	keyHash := sha256.Sum256([]byte(options.Key))
	limiter := &writeLimiter{
		store: options.Store, keyFingerprint: hex.EncodeToString(keyHash[:8]),
		burst: githubBurst, interval: githubInterval, hourlyLimit: githubHourlyLimit,
	}
	return &github{client: newClient(options, api), writeLimiter: limiter}, nil
}

func githubLimitedUntil(header http.Header) time.Time {
	reset, err := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64)
	if err != nil || header.Get("X-Ratelimit-Remaining") != "0" {
		return time.Time{}
	}
	return time.Unix(reset, 0)
}

func explainGitHub(failure *apiError, header http.Header, body []byte) {
	failure.requestID = header.Get("X-Github-Request-Id")
	namesTime := header.Get("Retry-After") != "" || !githubLimitedUntil(header).IsZero()
	switch status := failure.status; {
	// GitHub's 403 may be a rate limit too.
	case status == http.StatusTooManyRequests,
		status == http.StatusForbidden && (namesTime || strings.Contains(gjson.GetBytes(body, "message").Str, "rate limit")):
		failure.code, failure.keyRefused, failure.retry = "rate_limit", false, true
		if !namesTime {
			failure.retryAfter = githubLimitWait
		}
	case status == http.StatusForbidden:
		failure.advice = "it needs read and write access to webhooks"
	case status == http.StatusNotFound:
		failure.advice = "check the webhook in api_url, and that api_key has read and write access to webhooks"
	case status/100 == 3:
		failure.advice = "if the repository was renamed or moved, put its new name in api_url"
	}
}

// Reach is longer on Enterprise Server, which has its API under /api/v3.
func (g *github) Reach() time.Duration {
	if strings.Contains(g.base, "/api/v3/") {
		return 7 * 24 * time.Hour
	}
	return 3 * 24 * time.Hour
}

// Page has the query of the next page as its cursor. The rest of GitHub's link is ignored, so that the key stays with api_url.
func (g *github) Page(ctx context.Context, period Period, cursor string) (entries []Entry, next string, err error) {
	if cursor == "" {
		cursor = "per_page=" + githubPageSize
	}
	got, err := g.list(ctx, "deliveries", "/deliveries", cursor)
	if err != nil {
		return nil, "", err
	}
	var deliveries []struct {
		ID          uint64    `json:"id"`
		GUID        string    `json:"guid"`
		DeliveredAt time.Time `json:"delivered_at"`
		Redelivery  bool      `json:"redelivery"`
		Status      string    `json:"status"`
		StatusCode  int       `json:"status_code"`
		Event       string    `json:"event"`
	}
	if json.Unmarshal(got.body, &deliveries) != nil || deliveries == nil {
		return nil, "", g.notAList("deliveries")
	}
	// The list cannot be asked for a period, so it is read until a page ends before this one.
	passed := false
	for _, d := range deliveries {
		if d.ID == 0 || d.GUID == "" || d.DeliveredAt.IsZero() {
			return nil, "", g.notAList("deliveries")
		}
		if passed = d.DeliveredAt.Unix() < period.Since.Std().Unix(); !passed {
			entries = append(entries, Entry{
				At:     event.At(d.DeliveredAt),
				Failed: d.Status != "OK" && d.StatusCode/100 != 2,
				Try: Try{
					ID:        strconv.FormatUint(d.ID, 10),
					EventID:   d.GUID,
					EventType: d.Event,
					Repeated:  d.Redelivery,
					Status:    d.StatusCode,
				},
			})
		}
	}
	link := githubNextLink.FindStringSubmatch(strings.Join(got.header.Values("Link"), ","))
	if passed || link == nil {
		return entries, "", nil
	}
	target, err := url.Parse(link[1])
	if err != nil || len(target.Query()) == 0 {
		return nil, "", errStuck
	}
	return entries, target.Query().Encode(), nil
}

func (g *github) Redeliver(ctx context.Context, tryID string) error {
	_, err := g.do(ctx, call{
		method: http.MethodPost, resource: "redelivery", path: "/deliveries/" + tryID + "/attempts",
		tries: githubWriteTries, waitTimeout: maxBackfillWait, limiter: g.writeLimiter,
	})
	return err
}

func (g *github) HourlyLimit() int { return g.writeLimiter.hourlyLimit }
