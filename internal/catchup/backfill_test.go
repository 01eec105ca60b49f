package catchup

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/catchup/apitest"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/glob"
	"github.com/caddy-postern/postern/internal/store"
)

func runStripe(t *testing.T, scenario func(t *testing.T, r *rig, api *apitest.Stripe)) {
	t.Parallel()
	api := apitest.StartStripe(t, apiKey)
	run(t, "stripe", api.URL, func(t *testing.T, r *rig) { scenario(t, r, api) })
}

func TestBackfillAdmitsWhatIsMissingOldestFirst(t *testing.T) {
	runStripe(t, func(t *testing.T, r *rig, api *apitest.Stripe) {
		r.Endpoint.Filter.Events = glob.Set{"charge.*"}
		api.Add("evt_too_old", "charge.succeeded", ago(25*time.Hour))
		assert.Equal(t, event.VerdictAccepted, r.receive(nil, api.Add("evt_seen", "charge.succeeded", ago(time.Hour))))
		api.Add("evt_unwanted", "invoice.paid", ago(time.Hour))
		var missing []string
		for i := range 205 {
			missing = append(missing, api.Add(fmt.Sprint("evt_", i), "charge.succeeded", ago(time.Minute)))
		}

		dry := lastDay()
		dry.DryRun = true
		assert.Equal(t, Outcome{DryRun: true, Listed: 207, Seen: 1, Unwanted: 1, Admitted: 205}, r.backfill(dry))
		assert.Empty(t, r.backfilled())
		assert.Len(t, api.Requests(http.MethodGet), 3)

		assert.Equal(t, Outcome{Listed: 207, Seen: 1, Unwanted: 1, Admitted: 205}, r.backfill(lastDay()))
		assert.Equal(t, missing, r.backfilledBodies())
		assert.Equal(t, "/hook?shop=1", r.backfilled()[0].Message.URI)
		assert.Equal(t, Outcome{Listed: 207, Seen: 206, Unwanted: 1}, r.backfill(lastDay()))
		assert.Equal(t, event.VerdictDuplicate, r.receive(nil, missing[0]))
	})
}

func TestBackfillRoutesToTheTargetsThatWantEachEvent(t *testing.T) {
	runStripe(t, func(t *testing.T, r *rig, api *apitest.Stripe) {
		r.Endpoint.Targets = append(
			r.Endpoint.Targets,
			&endpoint.Target{
				Name:     "books",
				Endpoint: r.Endpoint,
				Filter:   endpoint.Filter{Events: glob.Set{"invoice.*"}},
			},
		)
		api.Add("evt_1", "charge.succeeded", ago(time.Minute))
		api.Add("evt_2", "invoice.paid", ago(time.Minute))

		r.backfill(lastDay())

		records := r.backfilled()
		require.Len(t, records, 2)
		assert.Nil(t, records[0].Event.Delivery("books"))
		assert.Len(t, records[1].Event.Deliveries, 2)
	})
}

func TestBackfillLeavesOutWhatItCannotJudge(t *testing.T) {
	runStripe(t, func(t *testing.T, r *rig, api *apitest.Stripe) {
		r.configure(func(settings *store.Settings) {
			settings.ForgottenUntil, settings.FirstServed = event.At(ago(3*time.Hour)), event.At(ago(time.Hour))
		})
		api.Add("evt_forgotten", "charge.succeeded", ago(4*time.Hour))
		earlier := api.Add("evt_earlier", "charge.succeeded", ago(2*time.Hour))

		outcome := r.backfill(lastDay())
		assert.Equal(t, []int{1, 1}, []int{outcome.Listed, outcome.Earlier})
		assert.Contains(t, outcome.Warnings[0], "reaches back only to")

		request := lastDay()
		request.IncludeEarlier = true
		r.backfill(request)
		assert.Equal(t, []string{earlier}, r.backfilledBodies())
	})
}

func TestBackfillNeedsAnAddressOnlyForAMissingEvent(t *testing.T) {
	runStripe(t, func(t *testing.T, r *rig, api *apitest.Stripe) {
		r.PublicURL = nil
		assert.Equal(t, Outcome{}, r.backfill(lastDay()))
		api.Add("evt_1", "charge.succeeded", ago(time.Minute))
		assert.Contains(t, r.backfillFails(), "set public_url")
	})
}

func TestOneBackfillRunsAtATime(t *testing.T) {
	runStripe(t, func(t *testing.T, r *rig, api *apitest.Stripe) {
		unlock, err := r.Fixture.Store.Lock(r.Ctx, "backfill stripe")
		require.NoError(t, err)
		defer unlock()
		assert.Equal(t, ErrRunning.Error(), r.backfillFails())
		r.startPeriodic()
		assert.Nil(t, r.Failure(), "another node's turn is no failure")
		assert.Empty(t, api.Requests(http.MethodGet))
	})
}

func TestAnUnreadableEntryDoesNotHoldUpTheOthers(t *testing.T) {
	runStripe(t, func(t *testing.T, r *rig, api *apitest.Stripe) {
		api.Add("evt_no_type", "", ago(time.Hour))
		sound := api.Add("evt_1", "charge.succeeded", ago(time.Minute))
		r.startPeriodic()
		pass(3 * every)
		assert.Equal(t, []string{sound}, r.backfilledBodies())
		require.NotNil(t, r.Failure())
		assert.ErrorContains(t, r.Failure().Err, "1 entry with no readable event")
	})
}

func TestPeriodicBackfillGoesOnFromWhereItStopped(t *testing.T) {
	runStripe(t, func(t *testing.T, r *rig, api *apitest.Stripe) {
		r.configure(func(settings *store.Settings) { settings.BackfilledUntil = event.At(ago(5 * time.Hour)) })
		api.Add("evt_covered", "charge.succeeded", ago(6*time.Hour))
		missed := api.Add("evt_missed", "charge.succeeded", ago(4*time.Hour))
		fresh := api.Add("evt_fresh", "charge.succeeded", ago(time.Second))

		stop := r.startPeriodic()
		assert.Equal(t, []string{missed}, r.backfilledBodies(), "the newest is left to its webhook")
		stop()
		r.reload()
		r.startPeriodic()
		assert.Len(t, api.Requests(http.MethodGet), 1, "a reload does not bring the next run forward")
		pass(every)
		assert.Equal(t, []string{missed, fresh}, r.backfilledBodies())
	})
}

func TestPeriodicBackfillSaysWhatIsOutOfReach(t *testing.T) {
	runStripe(t, func(t *testing.T, r *rig, _ *apitest.Stripe) {
		r.configure(func(settings *store.Settings) {
			settings.FirstServed, settings.BackfilledUntil = event.At(
				ago(90*24*time.Hour),
			), event.At(
				ago(40*24*time.Hour),
			)
		})
		r.startPeriodic()
		pass(2 * every)
		assert.Equal(t, 1, r.timesLogged("events that were missed in this period are too old to backfill"))
	})
}

func TestFailureHasTheLatestCauseAndTheFirstTime(t *testing.T) {
	runStripe(t, func(t *testing.T, r *rig, api *apitest.Stripe) {
		began, missed := time.Now(), api.Add("evt_1", "charge.succeeded", ago(time.Hour))
		api.Answer(ok("<html>"), ok("<html>"))
		api.SetKey("another")
		r.startPeriodic()
		require.NotNil(t, r.Failure())
		require.ErrorContains(t, r.Failure().Err, "not a list of events")

		pass(4 * every)
		require.ErrorContains(t, r.Failure().Err, "Stripe refused api_key")
		assert.Equal(t, began, r.Failure().Since)
		assert.Equal(t, []int{1, 1}, []int{r.timesLogged("backfill failed"), r.timesLogged("api_key was refused")})

		api.SetKey(apiKey)
		pass(every)
		assert.Nil(t, r.Failure())
		assert.Equal(t, []string{missed}, r.backfilledBodies())
	})
}
