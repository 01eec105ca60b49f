package catchup

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/catchup/apitest"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// assertWithinGitHubLimits checks every window of an hour and of a minute.
func assertWithinGitHubLimits(t *testing.T, api *apitest.GitHub) {
	t.Helper()
	writes := api.Requests(http.MethodPost)
	for limit, window := range map[int]time.Duration{500: time.Hour, 80: time.Minute} {
		for i := limit; i < len(writes); i++ {
			require.GreaterOrEqual(t, writes[i].At.Sub(writes[i-limit].At), window, "write %d", i)
		}
	}
}

func TestHourlyLimitHoldsAcrossRunsAndReloads(t *testing.T) {
	runGitHub(t, func(t *testing.T, r *rig, api *apitest.GitHub) {
		missing := addFailed(api, 60, ago(2*time.Hour))
		assert.Equal(t, Outcome{Listed: 60, Requested: 60}, r.backfill(lastDay()))

		missing = append(missing, addFailed(api, 460, ago(time.Hour))...)
		r.reload()
		message := r.backfillFails()
		assert.Contains(t, message, "stopped after asking for 440 of 460 redeliveries")
		assert.Contains(t, message, "(500 for this api_key); the rest can be requested from 2000-01-01T01:00:30Z")
		r.reload()
		assert.Contains(t, r.backfillFails(), "stopped after asking for 0 of 20 redeliveries")

		pass(time.Hour)
		assert.Equal(t, Outcome{Listed: 520, Seen: 500, Requested: 20}, r.backfill(lastDay()))
		assert.Equal(t, missing, api.Redelivered())
		assertWithinGitHubLimits(t, api)
	})
}

func TestPeriodicBackfillReportsTheHourlyLimitAndResumes(t *testing.T) {
	runGitHub(t, func(t *testing.T, r *rig, api *apitest.GitHub) {
		r.Every = 10 * time.Minute
		missing := addFailed(api, 520, ago(time.Hour))
		dryRun := lastDay()
		dryRun.DryRun = true
		assert.Contains(t, fmt.Sprint(r.backfill(dryRun).Warnings), "500 redeliveries an hour")

		r.startPeriodic()
		pass(10 * time.Minute)
		require.NotNil(t, r.Failure())
		require.ErrorIs(t, r.Failure().Err, ErrWriteLimit)

		pass(80 * time.Minute)
		assert.Nil(t, r.Failure())
		assert.Equal(t, missing, api.Redelivered())
		assertWithinGitHubLimits(t, api)
	})
}

func TestEventThatExpiresBehindTheHourlyLimitIsReported(t *testing.T) {
	runGitHub(t, func(t *testing.T, r *rig, api *apitest.GitHub) {
		r.Every = 10 * time.Minute
		addFailed(api, 501, ago(72*time.Hour-30*time.Minute))
		r.startPeriodic()
		pass(time.Hour)
		assert.Len(t, api.Redelivered(), 500)
		assert.Positive(t, r.timesLogged("events that were missed in this period are too old to backfill"))
	})
}

func TestRetriedWritesCountPerAPIKey(t *testing.T) {
	runGitHub(t, func(t *testing.T, r *rig, api *apitest.GitHub) {
		const otherKey = "github_pat_other"
		limitWrites := func() { r.Source.(*github).writeLimiter.hourlyLimit = 2 }
		addFailed(api, 2, ago(time.Hour))
		limitWrites()
		api.Answer(apitest.Reply{}, apitest.Reply{Status: http.StatusBadGateway})
		assert.Contains(t, r.backfillFails(), "stopped after asking for 1 of 2 redeliveries")

		api.SetKey(otherKey)
		r.options.Key = otherKey
		r.reload()
		limitWrites()
		assert.Equal(t, 1, r.backfill(lastDay()).Requested)

		writes, err := r.Fixture.Store.ListValues(r.Ctx, store.APIWritesPrefix)
		require.NoError(t, err)
		assert.Len(t, writes, 2)
		assert.NotContains(t, fmt.Sprint(writes), otherKey)
	})
}

func TestDecodeRecentWritesDropsOldTimesAndClampsFutureOnes(t *testing.T) {
	now := event.Now()
	stored, err := cbor.Marshal([]event.Time{now.Add(-writeWindow), now.Add(-time.Hour), now.Add(24 * time.Hour)})
	require.NoError(t, err)
	assert.Equal(t, []event.Time{now.Add(-time.Hour), now}, decodeRecentWrites(stored, now))
}
