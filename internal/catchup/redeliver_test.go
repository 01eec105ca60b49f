package catchup

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/catchup/apitest"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/glob"
	"github.com/caddy-postern/postern/internal/store"
)

func answering(status int) func(string) int { return func(string) int { return status } }

func TestOnlyWhatFailedAndIsWantedIsRedelivered(t *testing.T) {
	runGitHub(t, func(t *testing.T, r *rig, api *apitest.GitHub) {
		r.Endpoint.Filter.Events = glob.Set{"push"}
		r.configure(func(settings *store.Settings) { settings.FirstServed = event.At(ago(2 * time.Hour)) })
		api.Add("earlier", "push", ago(3*time.Hour), 0)
		api.Add("taken", "push", ago(time.Hour), http.StatusAccepted)
		api.Add("stored, but timed out", "push", ago(time.Hour), 0)
		r.receive(http.Header{"X-Github-Delivery": {"stored, but timed out"}, "X-Github-Event": {"push"}}, "{}")
		api.Add("unwanted", "star", ago(time.Hour), 0)
		api.Add("unanswered", "push", ago(time.Hour), 0)
		api.Add("refused", "push", ago(time.Minute), http.StatusServiceUnavailable)

		dry := lastDay()
		dry.DryRun = true
		assert.Equal(
			t,
			Outcome{DryRun: true, Listed: 6, Earlier: 1, Seen: 2, Unwanted: 1, Requested: 2},
			r.backfill(dry),
		)
		assert.Empty(t, api.Redelivered())
		r.backfill(lastDay())
		assert.Equal(t, Outcome{Listed: 6, Earlier: 1, Seen: 4, Unwanted: 1}, r.backfill(lastDay()))
		assert.Equal(t, []string{"unanswered", "refused"}, api.Redelivered())
	})
}

func TestAFailedRedeliveryIsRepeatedAfterARestart(t *testing.T) {
	runGitHub(t, func(t *testing.T, r *rig, api *apitest.GitHub) {
		missing := addFailed(api, 1, ago(48*time.Hour))
		api.OnRedelivery(answering(0))
		r.startPeriodic()()
		assert.Nil(t, r.Failure(), "nothing is wrong until asking has failed")

		api.OnRedelivery(answering(http.StatusOK))
		r.reload()
		r.startPeriodic()
		pass(10 * every)
		assert.Equal(t, slices.Repeat(missing, 2), api.Redelivered())
		assert.Nil(t, r.Failure())
		summaries, err := r.Fixture.Store.Summarize(r.Ctx)
		require.NoError(t, err)
		assert.Equal(t, event.At(ago(every)), summaries["github"].Settings.BackfilledUntil)
	})
}

func TestABrokenHookGetsFewRedeliveriesUntilItWorksAgain(t *testing.T) {
	runGitHub(t, func(t *testing.T, r *rig, api *apitest.GitHub) {
		missing := addFailed(api, 2, ago(time.Hour))
		api.OnRedelivery(answering(http.StatusUnauthorized))
		for range 4 {
			r.reload()
			stop := r.startPeriodic()
			pass(10 * every)
			stop()
			require.NotNil(t, r.Failure())
			require.ErrorContains(t, r.Failure().Err, "2 events did not arrive")
			require.ErrorContains(t, r.Failure().Err, missing[0]+", which last got status 401")
		}
		assert.Equal(t, slices.Repeat(missing, blindRedeliveries), api.Redelivered())

		api.OnRedelivery(answering(http.StatusOK))
		api.Add("a new one", "push", time.Now(), http.StatusOK)
		r.startPeriodic()
		pass(every)
		assert.Equal(t, slices.Repeat(missing, blindRedeliveries+1), api.Redelivered())
		assert.Nil(t, r.Failure())
	})
}

func TestAnEventThatIsRefusedForGoodIsLeftToTheOperator(t *testing.T) {
	runGitHub(t, func(t *testing.T, r *rig, api *apitest.GitHub) {
		addFailed(api, 1, ago(time.Hour))
		api.OnRedelivery(answering(http.StatusRequestEntityTooLarge))
		r.startPeriodic()
		for range 40 {
			api.Add(time.Now().String(), "push", time.Now(), http.StatusOK)
			pass(every)
		}
		var gaps []int
		writes := api.Requests(http.MethodPost)
		for i := range writes[1:] {
			gaps = append(gaps, int(writes[i+1].At.Sub(writes[i].At)/every))
		}
		assert.Equal(t, []int{1, 2, 4, 8}, gaps)
		require.NotNil(t, r.Failure())
		require.ErrorContains(t, r.Failure().Err, "caddy postern backfill github --since 1999-12-31T23:00:00Z")
		assert.Equal(t, 1, r.timesLogged("backfill failed"))

		api.OnRedelivery(answering(http.StatusOK))
		assert.Equal(t, 1, r.backfill(lastDay()).Requested)
		pass(every)
		assert.Nil(t, r.Failure())
	})
}

func TestRequestsThatTheListNeverShowsStillCount(t *testing.T) {
	runGitHub(t, func(t *testing.T, r *rig, api *apitest.GitHub) {
		addFailed(api, 1, ago(time.Hour))
		api.OnRedelivery(answering(-1))
		r.startPeriodic()
		pass(30 * every)
		assert.Len(t, api.Requests(http.MethodPost), blindRedeliveries)
		assert.NotNil(t, r.Failure())
	})
}

func TestAnEventThatBecomesTooOldIsReportedAndLetGo(t *testing.T) {
	runGitHub(t, func(t *testing.T, r *rig, api *apitest.GitHub) {
		addFailed(api, 1, ago(72*time.Hour-every*3/2))
		api.OnRedelivery(answering(0))
		r.startPeriodic()
		pass(20 * every)
		assert.Len(t, api.Redelivered(), 2, "its failed redeliveries are not taken for new events")
		assert.Equal(t, 1, r.timesLogged("events that were missed in this period are too old to backfill"))
		assert.Nil(t, r.Failure())
	})
}

func TestARefusedRequestDoesNotHoldUpTheOthers(t *testing.T) {
	runGitHub(t, func(t *testing.T, r *rig, api *apitest.GitHub) {
		missing, refused := addFailed(api, 10, ago(time.Hour)), apitest.Reply{Status: http.StatusUnprocessableEntity}
		api.Answer(append([]apitest.Reply{{}}, slices.Repeat([]apitest.Reply{refused}, maxRefusals)...)...)
		assert.Contains(t, r.backfillFails(), "stopped after asking for 0 of 10 redeliveries")

		api.Answer(apitest.Reply{}, refused)
		outcome := r.backfill(lastDay())
		assert.Equal(t, missing[1:], api.Redelivered())
		assert.Equal(t, 1, outcome.Missing)
		assert.Equal(t, []string{"a redelivery was refused: GitHub's API answered 422"}, outcome.Warnings)
	})
}

func TestALongListIsNotReadAgainEveryPeriod(t *testing.T) {
	runGitHub(t, func(t *testing.T, r *rig, api *apitest.GitHub) {
		addFailed(api, 1, ago(2*time.Hour))
		for range 2000 {
			api.Add("taken", "push", ago(time.Hour), http.StatusOK)
		}
		api.OnRedelivery(answering(0))
		r.startPeriodic()
		pass(3 * every)
		assert.Len(t, api.Requests(http.MethodGet), 21)
	})
}
