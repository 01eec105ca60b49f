package catchup

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/caddy-postern/postern/internal/catchup/apitest"
	"github.com/caddy-postern/postern/internal/event"
)

const otherSecret = "whsec_other"

func runPaddle(t *testing.T, secrets []string, scenario func(t *testing.T, r *rig, api *apitest.Paddle)) {
	t.Parallel()
	api := apitest.StartPaddle(t, apiKey, secrets...)
	run(t, "paddle", api.URL, func(t *testing.T, r *rig) { scenario(t, r, api) })
}

func TestPaddleBackfillsItsOwnDestinationsNotifications(t *testing.T) {
	runPaddle(t, []string{ownSecret, otherSecret}, func(t *testing.T, r *rig, api *apitest.Paddle) {
		const kind = "transaction.completed"
		api.Add(ownSecret, "evt_too_old", kind, ago(25*time.Hour))
		r.receive(nil, api.Add(ownSecret, "evt_seen", kind, ago(time.Hour)))
		api.Add(otherSecret, "evt_not_subscribed", "payout.paid", ago(time.Hour))
		var missing []string
		for i := range 210 {
			missing = append(missing, api.Add(ownSecret, fmt.Sprint("evt_", i), kind, ago(time.Minute)))
		}
		replay := api.Add(ownSecret, "evt_0", kind, ago(time.Second))

		assert.Equal(t, Outcome{Listed: 212, Seen: 2, Admitted: 210}, r.backfill(lastDay()))

		assert.Equal(t, missing, r.backfilledBodies())
		assert.Len(t, api.Requests(http.MethodGet), 3)
		assert.Equal(t, event.VerdictDuplicate, r.receive(nil, replay))
	})
}

func TestPaddleKeyOfAnotherAccountAdmitsNothing(t *testing.T) {
	runPaddle(t, []string{otherSecret, ""}, func(t *testing.T, r *rig, api *apitest.Paddle) {
		api.Add(otherSecret, "evt_sandbox", "transaction.completed", ago(time.Hour))
		assert.Equal(t, errNoPaddleDestination.Error(), r.backfillFails())
	})
}

func TestPaddleLinkCannotTakeTheKeyElsewhere(t *testing.T) {
	elsewhere := apitest.StartPaddle(t, apiKey)
	runPaddle(t, []string{ownSecret, otherSecret}, func(t *testing.T, r *rig, api *apitest.Paddle) {
		api.Answer(
			ok(
				`{"data": [], "meta": {"pagination": {"has_more": true, "next": "` + elsewhere.URL + `/notification-settings?after=ntfset_1"}}}`,
			),
		)
		r.backfill(lastDay())
		assert.Empty(t, elsewhere.Requests(http.MethodGet))
		assert.Equal(t, "/notification-settings?after=ntfset_1&per_page=200", api.Requests(http.MethodGet)[1].URI)
	})
}

func TestPaddleSaysWhichPermissionsItNeeds(t *testing.T) {
	runPaddle(t, nil, func(t *testing.T, r *rig, api *apitest.Paddle) {
		api.Answer(apitest.Reply{Status: http.StatusForbidden, Body: `{"error": {"code": "forbidden"}}`})
		assert.Contains(
			t,
			r.backfillFails(),
			"lacks permission for this resource (forbidden); it needs notification.read and notification_setting.read",
		)
	})
}
