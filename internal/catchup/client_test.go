package catchup

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/catchup/apitest"
)

// forEachAPI runs scenario against each provider's server, which has no events.
func forEachAPI(t *testing.T, scenario func(t *testing.T, r *rig, api *apitest.Server)) {
	t.Parallel()
	servers := map[string]*apitest.Server{
		"github":     &apitest.StartGitHub(t, apiKey, repoHook).Server,
		"gocardless": &apitest.StartGoCardless(t, apiKey).Server,
		"paddle":     &apitest.StartPaddle(t, apiKey, ownSecret).Server,
		"stripe":     &apitest.StartStripe(t, apiKey).Server,
	}
	for name := range APIs {
		t.Run(name, func(t *testing.T) {
			run(
				t,
				name,
				servers[name].URL+map[string]string{"github": repoHook}[name],
				func(t *testing.T, r *rig) { scenario(t, r, servers[name]) },
			)
		})
	}
}

func TestARefusedKeyIsNotTriedAgain(t *testing.T) {
	forEachAPI(t, func(t *testing.T, r *rig, api *apitest.Server) {
		api.SetKey("another")
		assert.Contains(t, r.backfillFails(), "refused api_key: it is wrong, expired or revoked")
		assert.Len(t, api.Requests(http.MethodGet), 1)
	})
}

func TestServerErrorsAreRetriedForAWhile(t *testing.T) {
	forEachAPI(t, func(t *testing.T, r *rig, api *apitest.Server) {
		replies := make([]apitest.Reply, listTries+2)
		for i := range replies {
			replies[i].Status = http.StatusBadGateway
		}
		api.Answer(replies...)
		assert.Contains(t, r.backfillFails(), "API answered 502")
		assert.Len(t, api.Requests(http.MethodGet), listTries)
		assert.Equal(t, Outcome{}, r.backfill(lastDay()))
	})
}

func TestARateLimitIsWaitedOut(t *testing.T) {
	forEachAPI(t, func(t *testing.T, r *rig, api *apitest.Server) {
		api.Limit(0, time.Now().Add(time.Minute))
		assert.Equal(t, Outcome{}, r.backfill(lastDay()))
		// Stripe does not say when its limit ends.
		if r.Endpoint.Name != "stripe" {
			assert.Equal(t, 1, api.Limited())
		}
		assert.Zero(t, r.timesLogged("api_key was refused"))
	})
}

func TestARedirectIsNotFollowed(t *testing.T) {
	elsewhere := apitest.StartStripe(t, apiKey)
	forEachAPI(t, func(t *testing.T, r *rig, api *apitest.Server) {
		api.Answer(apitest.Reply{Status: http.StatusMovedPermanently, Header: http.Header{"Location": {elsewhere.URL}}})
		assert.Contains(t, r.backfillFails(), "API answered 301")
		assert.Empty(t, elsewhere.Requests(http.MethodGet))
	})
}

func TestAnAnswerThatIsNoListIsAnError(t *testing.T) {
	forEachAPI(t, func(t *testing.T, r *rig, api *apitest.Server) {
		for _, body := range []string{"", "null", "{}", "[{}]", "<html>"} {
			api.Answer(ok(body))
			assert.Contains(t, r.backfillFails(), "is not a list of", body)
		}
	})
}

func TestAKeyThatCannotBeOneIsRefusedUnquoted(t *testing.T) {
	for name, api := range APIs {
		_, err := api.Open(Options{URL: "http://localhost" + repoHook, Key: apiKey + "\nmore"})
		require.Error(t, err, name)
		assert.NotContains(t, err.Error(), apiKey)
	}
}

func TestCheckURL(t *testing.T) {
	for base, sound := range map[string]bool{
		"https://api.example/v3": true, "http://localhost:1": true, "http://[::1]:1": true,
		"http://api.example": false, "https://u:p@api.example": false, "https://api.example?": false, "https://api.example#a": false, "api.example": false,
	} {
		assert.Equal(t, sound, CheckURL(base) == nil, base)
	}
}
