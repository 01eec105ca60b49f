package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/catchup/apitest"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded"
)

// providerKey is the API key for every provider but Stripe.
const providerKey = "key_" + secretMark

func apiOptions(url string) string { return lines("api_key "+providerKey, "api_url "+url) }

func pushEvent(guid string) request { return fromGitHub(guid, fmt.Sprintf(`{"id": %q}`, guid)) }

// startGitHub serves a webhook whose redeliveries go to the server.
func startGitHub(s *server, path string) *apitest.GitHub {
	api := apitest.StartGitHub(s.t, providerKey, path)
	api.OnRedelivery(func(guid string) int { return s.send(pushEvent(guid)).code })
	return api
}

// push makes an event's first delivery, and records how that went.
func push(s *server, api *apitest.GitHub, guid string) {
	api.Add(guid, "push", time.Now(), s.send(pushEvent(guid)).code)
}

// awaitRuns waits until the periodic backfill has read a list of one page so many more times.
func awaitRuns(t *testing.T, api *apitest.GitHub, runs int) {
	t.Helper()
	expected := len(api.Requests(http.MethodGet)) + runs
	require.Eventually(
		t,
		func() bool { return len(api.Requests(http.MethodGet)) >= expected },
		waitTimeout,
		50*time.Millisecond,
	)
}

func TestGitHubDeliveriesThatFailedWhileCaddyWasDownArriveOnce(t *testing.T) {
	t.Parallel()
	s, app := newServer(t), startApp(t)
	api := startGitHub(s, "/repos/acme/shop/hooks/7")
	config := block(
		"postern "+hookPath+" github",
		mainSecret.option(),
		app.target(),
		apiOptions(api.HookURL()),
		"backfill_every 1s",
	)
	s.start(config)
	push(s, api, "before")
	require.Equal(t, "before", app.next().id)
	s.logged(match{"msg": "event delivered", "event_id": "before"})

	s.stop()
	missed := []string{"down-1", "down-2", "down-3"}
	for _, guid := range missed {
		push(s, api, guid)
	}
	api.Answer(
		apitest.Reply{Status: http.StatusBadGateway},
		apitest.Reply{Status: http.StatusForbidden, Header: http.Header{"Retry-After": {"1"}}},
	)
	s.start(config)

	var arrived []string
	for range missed {
		d := app.next()
		require.NoError(t, verifyWithGitHub(d))
		arrived = append(arrived, d.Header.Get("X-GitHub-Delivery"))
	}
	assert.ElementsMatch(t, missed, arrived)
	awaitRuns(t, api, 3)
	assert.Equal(t, missed, api.Redelivered())
	assert.Empty(t, app.arrivals)
	assert.Empty(t, s.Log.Find(match{"msg": "backfill failed"}))
}

func TestGitHubHookWithAWrongSecretIsNotRedeliveredForEver(t *testing.T) {
	t.Parallel()
	s, app := newServer(t), startApp(t)
	api := startGitHub(s, "/orgs/acme/hooks/7")
	config := func(secrets ...string) string {
		return block(
			"postern "+hookPath+" github",
			lines(secrets...),
			app.target(),
			apiOptions(api.HookURL()),
			"backfill_every 1s",
		)
	}
	s.start(config(otherSecret.option()))
	awaitRuns(t, api, 1)
	push(s, api, "refused")

	assert.Contains(t, s.logged(match{"msg": "backfill failed"}).Field("error"), "refused, which last got status 401")
	require.Eventually(t, func() bool { return len(api.Redelivered()) == 3 }, waitTimeout, 50*time.Millisecond)
	s.stop()
	s.restart()
	awaitRuns(t, api, 6)
	assert.Len(t, api.Redelivered(), 3)

	s.load(config(otherSecret.option(), mainSecret.option()))
	push(s, api, "after the fix")
	assert.ElementsMatch(t, []string{"refused", "after the fix"}, []string{app.next().id, app.next().id})
}

func TestBackfillCommandForAGitHubAppWithNoQueue(t *testing.T) {
	t.Parallel()
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	file := writeFile(
		t,
		t.TempDir(),
		"app.pem",
		string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(private)})),
	)
	s, app := newServer(t), startApp(t)
	api := startGitHub(s, "/app/hook")
	api.BelongToApp("123456", &private.PublicKey)
	s.start(
		block(
			"postern "+hookPath+" github",
			mainSecret.option(),
			"api_key 123456:{file."+file+"}",
			"api_url "+api.HookURL(),
		),
		app.proxy(),
	)
	push(s, api, "first")
	app.next()
	api.Add("missed", "push", time.Now(), 0)
	for i := range 120 {
		api.Add(fmt.Sprint("taken-", i), "push", time.Now(), http.StatusOK)
	}

	assert.Contains(
		t,
		s.postern("backfill", "github", "--since", "1h", "--dry-run"),
		"Would ask the provider to redeliver 1 event, of 122",
	)
	assert.Empty(t, api.Redelivered())
	assert.Contains(t, s.postern("backfill", "github", "--since", "1h"), "Asked the provider to redeliver 1 event")
	assert.Equal(t, "missed", app.next().id)
	assert.Contains(t, s.postern("backfill", "github", "--since", "7d"), "Skipped 122: seen already")
}

func TestGitHubHourlyLimitOutlastsARestartAndCoversEndpointsWithOneKey(t *testing.T) {
	t.Parallel()
	s, app := newServer(t), startApp(t)
	api := apitest.StartGitHub(t, providerKey, "/repos/acme/shop/hooks/7")
	options := lines(mainSecret.option(), app.target(), apiOptions(api.HookURL()))
	s.start(block("postern "+hookPath+" github", options))
	api.Add("first", "push", time.Now(), 0)
	s.postern("backfill", "github", "--since", "1h", "--include-earlier")
	s.stop()

	// 500 real requests would take eight minutes, so 498 earlier ones are written to the store.
	eventStore := embedded.New(embedded.Options{Dir: s.storeDir(), Logger: zap.NewNop()})
	eventStore.Start()
	values, err := eventStore.ListValues(t.Context(), store.APIWritesPrefix)
	require.NoError(t, err)
	require.Len(t, values, 1)
	earlierWrites := slices.Repeat([]int64{time.Now().Add(-30 * time.Minute).UnixMicro()}, 498)
	for key, value := range values {
		var writeTimes []int64
		require.NoError(t, cbor.Unmarshal(value, &writeTimes))
		encoded, err := cbor.Marshal(slices.Concat(earlierWrites, writeTimes))
		require.NoError(t, err)
		require.NoError(t, store.SetValue(t.Context(), eventStore, key, encoded))
	}
	require.NoError(t, eventStore.Close())

	otherEndpoint := block("postern /other github", "name other", options)
	s.start(block("postern "+hookPath+" github", options), otherEndpoint)
	api.Add("second", "push", time.Now(), 0)
	api.Add("third", "push", time.Now(), 0)
	stderr := s.posternFails("backfill", "github", "--since", "1h").Stderr
	assert.Contains(t, stderr, "stopped after asking for 1 of 2 redeliveries: the hourly limit")
	response := s.postToAdmin("/postern/backfill?endpoint=other&since=1h&include_earlier", "")
	assert.Equal(t, http.StatusTooManyRequests, response.code)

	s.reload(block("postern "+hookPath+" github", options, "backfill_every 1s"))
	s.awaitProblem("backfill_failing")
	assert.Equal(t, []string{"first", "second"}, api.Redelivered())
}

func TestMistakesInGitHubCatchup(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	for expected, options := range map[string]string{
		"it must name the webhook":        "api_key " + providerKey,
		"repos/OWNER/REPO/hooks/ID":       apiOptions("http://127.0.0.1:1/acme/shop/settings/hooks/7"),
		"the app's ID and private key":    apiOptions("http://127.0.0.1:1/app/hook"),
		"does not work for this provider": lines(apiOptions("http://127.0.0.1:1/orgs/acme/hooks/7"), "refresh *"),
	} {
		err := s.validate(block("postern "+hookPath+" github", mainSecret.option(), options))
		require.ErrorContains(t, err, expected)
		assert.NotContains(t, err.Error(), secretMark)
	}
}
