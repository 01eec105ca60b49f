package catchup

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/catchup/apitest"
	"github.com/caddy-postern/postern/internal/event"
)

func runGoCardless(t *testing.T, scenario func(t *testing.T, r *rig, api *apitest.GoCardless)) {
	t.Parallel()
	api := apitest.StartGoCardless(t, apiKey)
	run(t, "gocardless", api.URL, func(t *testing.T, r *rig) { scenario(t, r, api) })
}

// batch returns a webhook to the endpoint that failed an hour ago.
func batch(ids ...string) apitest.Batch {
	return apitest.Batch{Secret: ownSecret, At: ago(time.Hour), IDs: ids}
}

func TestGoCardlessBatchesAreBackfilledAsTheyWereSent(t *testing.T) {
	runGoCardless(t, func(t *testing.T, r *rig, api *apitest.GoCardless) {
		api.Add(batch("EVa", "EVb"))
		r.receive(nil, batch("EVa", "EVb").Body())
		var missing []string
		for i := range 120 {
			next := batch(fmt.Sprint("EVx", i), fmt.Sprint("EVy", i))
			api.Add(next)
			missing = append(missing, next.Body())
		}
		api.Add(apitest.Batch{Secret: ownSecret, At: ago(time.Hour), IDs: []string{"EVTEST"}, Test: true})
		api.Limit(1, time.Now().Add(time.Minute))

		assert.Equal(t, Outcome{Listed: 121, Seen: 1, Admitted: 120}, r.backfill(lastDay()))

		assert.Equal(t, missing, r.backfilledBodies())
		assert.Zero(t, api.Limited())
		assert.Equal(t, http.Header{
			"Content-Type": {
				"application/json",
			},
			"Origin":     {"https://api.gocardless.com"},
			"User-Agent": {"gocardless-webhook-service/1.2"},
		}, r.backfilled()[0].Message.Header)
		assert.Equal(t, event.VerdictDuplicate, r.receive(nil, missing[0]))
		assert.Equal(t, event.VerdictDuplicate, r.receive(nil, batch("EVy0", "EVx1").Body()))
	})
}

func TestGoCardlessBatchLosesTheMembersThatCameInOthers(t *testing.T) {
	runGoCardless(t, func(t *testing.T, r *rig, api *apitest.GoCardless) {
		r.receive(nil, batch("EVa", "EVc").Body())
		api.Add(batch("EVa", "EVb", "EVc", "EVd"))
		api.Add(batch("EVd", "EVe"))
		api.Add(batch("EVb"))

		assert.Equal(t, Outcome{Listed: 3, Seen: 1, Admitted: 2}, r.backfill(lastDay()))

		assert.Equal(t, []string{batch("EVb", "EVd").Body(), batch("EVe").Body()}, r.backfilledBodies())
		assert.Equal(t, event.VerdictDuplicate, r.receive(nil, batch("EVa", "EVb", "EVc", "EVd").Body()))
	})
}

func TestGoCardlessWebhooksUnderAnotherSecretAreNeverAdmitted(t *testing.T) {
	runGoCardless(t, func(t *testing.T, r *rig, api *apitest.GoCardless) {
		api.Add(batch("EVa"))
		api.Add(apitest.Batch{Secret: otherSecret, At: ago(time.Hour), IDs: []string{"EVa"}})
		api.Add(apitest.Batch{Secret: otherSecret, At: ago(time.Hour), IDs: []string{"EVb"}, Successful: true})
		assert.Equal(t, Outcome{Listed: 3, Foreign: 2, Admitted: 1}, r.backfill(lastDay()))

		// This one may have been the endpoint's, before a change of secret.
		api.Add(apitest.Batch{Secret: otherSecret, At: ago(time.Hour), IDs: []string{"EVc"}})
		r.startPeriodic()
		pass(3 * every)
		require.NotNil(t, r.Failure())
		require.ErrorContains(t, r.Failure().Err, "no secret of the endpoint's signed 1 failed webhook")
		assert.Equal(t, []string{batch("EVa").Body()}, r.backfilledBodies())

		r.receive(nil, batch("EVc").Body())
		pass(every)
		assert.Nil(t, r.Failure())
	})
}
