package catchup

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/catchup/apitest"
)

const repoHook = "/repos/acme/shop/hooks/7"

func runGitHub(t *testing.T, scenario func(t *testing.T, r *rig, api *apitest.GitHub)) {
	t.Parallel()
	api := apitest.StartGitHub(t, apiKey, repoHook)
	run(t, "github", api.HookURL(), func(t *testing.T, r *rig) { scenario(t, r, api) })
}

// addFailed records deliveries that got no answer, and returns their GUIDs.
func addFailed(api *apitest.GitHub, count int, at time.Time) (guids []string) {
	for i := range count {
		guids = append(guids, fmt.Sprint("guid-", at.Unix(), "-", i))
		api.Add(guids[i], "push", at, 0)
	}
	return guids
}

func TestGitHubURLMustNameAHook(t *testing.T) {
	for path, sound := range map[string]bool{
		repoHook: true, "/api/v3" + repoHook + "/": true, "/orgs/acme/hooks/7": true, "/app/hook": true,
		"": false, "/repos/acme/shop": false, "/acme/shop/settings/hooks/7": false, repoHook + "/deliveries": false,
	} {
		assert.Equal(t, sound, checkGitHubURL("https://github.example"+path) == nil, path)
	}
}

func TestGitHubListIsReadOnlyAsFarAsThePeriod(t *testing.T) {
	runGitHub(t, func(t *testing.T, r *rig, api *apitest.GitHub) {
		addFailed(api, 300, ago(48*time.Hour))
		missing := addFailed(api, 150, ago(time.Hour))

		assert.Equal(t, Outcome{Listed: 150, Requested: 150}, r.backfill(lastDay()))

		assert.Equal(t, missing, api.Redelivered())
		assert.Len(t, api.Requests(http.MethodGet), 2)
		writes := api.Requests(http.MethodPost)
		assert.Equal(t, writes[0].At, writes[19].At, "a few go at once")
		assert.GreaterOrEqual(t, writes[80].At.Sub(writes[0].At), time.Minute, "at most 80 in a minute")
	})
}

func TestGitHubLinkCannotTakeTheKeyElsewhere(t *testing.T) {
	elsewhere := apitest.StartGitHub(t, apiKey, repoHook)
	runGitHub(t, func(t *testing.T, r *rig, api *apitest.GitHub) {
		linking := ok("[]")
		linking.Header = http.Header{"Link": {"<" + elsewhere.HookURL() + `/deliveries?cursor=v1_5>; rel="next"`}}
		api.Answer(linking, ok("[]"))
		r.backfill(lastDay())
		assert.Empty(t, elsewhere.Requests(http.MethodGet))
		assert.Equal(t, repoHook+"/deliveries?cursor=v1_5", api.Requests(http.MethodGet)[1].URI)
	})
}

func TestGitHubGetsNoRequestWhileItsLimitIsUsedUp(t *testing.T) {
	runGitHub(t, func(t *testing.T, r *rig, api *apitest.GitHub) {
		missing := addFailed(api, 3, ago(time.Hour))
		api.Limit(2, time.Now().Add(3*time.Minute))

		r.startPeriodic()
		pass(every)
		require.NotNil(t, r.Failure())
		require.ErrorContains(t, r.Failure().Err, "rate limit of GitHub's API is used up; no request goes out before")

		pass(4 * time.Minute)
		assert.Equal(t, missing, api.Redelivered())
		assert.Zero(t, api.Limited())
		assert.Nil(t, r.Failure())
	})
}

func TestGitHubSecondaryLimitIsNoRefusalOfTheKey(t *testing.T) {
	runGitHub(t, func(t *testing.T, r *rig, api *apitest.GitHub) {
		const body = `{"message": "You have exceeded a secondary rate limit."}`
		for wait, header := range map[time.Duration]http.Header{time.Minute: nil, 90 * time.Second: {"Retry-After": {"90"}}} {
			began := time.Now()
			api.Answer(apitest.Reply{Status: http.StatusForbidden, Header: header, Body: body})
			r.backfill(lastDay())
			assert.Equal(t, wait, time.Since(began))
		}
		assert.Zero(t, r.timesLogged("api_key was refused"))
	})
}

func TestGitHubErrorsSayWhatToCheck(t *testing.T) {
	runGitHub(t, func(t *testing.T, r *rig, api *apitest.GitHub) {
		addFailed(api, 2, ago(time.Hour))
		api.Answer(apitest.Reply{Status: http.StatusNotFound})
		assert.Contains(t, r.backfillFails(), "check the webhook in api_url")
		api.Answer(
			apitest.Reply{},
			apitest.Reply{
				Status: http.StatusForbidden,
				Body:   `{"message": "Resource not accessible by personal access token"}`,
			},
		)
		assert.Contains(t, r.backfillFails(), "needs read and write access to webhooks")
		assert.Len(t, api.Requests(http.MethodPost), 1)
	})
}

func TestGitHubAppSignsItsOwnTokens(t *testing.T) {
	t.Parallel()
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	pkcs8, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	api := apitest.StartGitHub(t, "", "/app/hook")
	api.BelongToApp("123", &private.PublicKey)

	for _, key := range []string{apiKey, "123:" + apiKey, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: pkcs8}))} {
		_, err = openGitHub(Options{URL: api.HookURL(), Key: key})
		require.ErrorContains(t, err, "the app's ID and private key")
	}
	run(t, "github", api.URL+repoHook, func(t *testing.T, r *rig) {
		for _, block := range []*pem.Block{{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(private)}, {Type: "PRIVATE KEY", Bytes: pkcs8}} {
			r.options.URL, r.options.Key = api.HookURL(), "123:"+string(pem.EncodeToMemory(block))
			r.reload()
			r.backfill(lastDay())
			pass(githubTokenLife)
			addFailed(api, 1, time.Now())
			assert.Equal(t, 1, r.backfill(lastDay()).Requested)
		}
	})
}
