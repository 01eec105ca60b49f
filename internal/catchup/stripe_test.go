package catchup

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/caddy-postern/postern/internal/catchup/apitest"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/glob"
)

func TestStripeListThatDoesNotAdvanceIsAnError(t *testing.T) {
	runStripe(t, func(t *testing.T, r *rig, api *apitest.Stripe) {
		page := func(id string) apitest.Reply { return ok(`{"data": [{"id": "` + id + `"}], "has_more": true}`) }
		for _, replies := range [][]apitest.Reply{{page("")}, {page("a"), page("b"), page("a")}} {
			api.Answer(replies...)
			assert.Equal(t, errStuck.Error(), r.backfillFails())
		}
	})
}

func TestStripeRefresh(t *testing.T) {
	runStripe(t, func(t *testing.T, r *rig, api *apitest.Stripe) {
		body := []byte(api.Add("1", "charge.updated", time.Now()))
		refresh := func() ([]byte, error) {
			return r.Refresh(glob.Set{"charge.*"})(r.Ctx, &event.Event{Type: "charge.updated"}, body)
		}

		api.Answer(ok(`{"id": "ch_1", "paid": true}`))
		current, err := refresh()
		require.NoError(t, err)
		assert.True(t, gjson.GetBytes(current, "data.object.paid").Bool())
		assert.Equal(t, "/v1/charges/ch_1", api.Requests(http.MethodGet)[0].URI)

		current, err = refresh()
		require.NoError(t, err)
		assert.Nil(t, current, "an object that is gone goes out as its snapshot")

		api.Answer(ok(`{"id": "ch_2"}`))
		_, err = refresh()
		require.ErrorContains(t, err, "not the object that was asked for")

		began := time.Now()
		api.Answer(apitest.Reply{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"20"}}})
		_, err = refresh()
		require.ErrorContains(t, err, "answered 429")
		assert.Zero(t, time.Since(began), "a refresh holds no slot through a rate limit")
	})
}
