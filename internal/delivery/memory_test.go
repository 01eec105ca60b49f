package delivery

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/sink"
)

const largeMessageSize = 10 << 20

func tryReserve(budget *MemoryBudget, target string, seq uint64) *reservation {
	return budget.tryReserve(memoryRequest{
		queue: event.QueueID{Target: target}, id: messageID{seq: seq}, size: largeMessageSize,
		load: func() (*event.Record, error) { return new(event.Record), nil },
	})
}

func TestTargetsShareOneCopyOfAMessage(t *testing.T) {
	budget := NewMemoryBudget()
	records := map[*event.Record]bool{}
	for i := range 40 {
		reserved := tryReserve(budget, fmt.Sprint(i), 1)
		require.NotNil(t, reserved)
		record, err := reserved.load()
		require.NoError(t, err)
		records[record] = true
	}
	assert.Len(t, records, 1)
	assert.EqualValues(t, largeMessageSize, budget.totalBytes)
}

func TestSlowTargetsLeaveMemoryForOthers(t *testing.T) {
	budget := NewMemoryBudget()
	var reservations []*reservation
	for seq := range uint64(20) {
		if reserved := tryReserve(budget, fmt.Sprint("slow", seq%3), seq); reserved != nil {
			reservations = append(reservations, reserved)
		}
	}
	assert.Len(t, reservations, memoryLimit/largeMessageSize)

	first := tryReserve(budget, "fast", 100)
	require.NotNil(t, first)
	assert.Nil(t, tryReserve(budget, "fast", 101))

	for _, reserved := range reservations {
		reserved.release()
	}
	assert.NotNil(t, tryReserve(budget, "fast", 101))
	assert.NotNil(t, tryReserve(budget, "fast", 102))
	assert.Nil(t, tryReserve(budget, "fast", 103), "one target gets half of the budget")
}

func TestHungLargeAttemptsStopNoOtherDelivery(t *testing.T) {
	app := func(_ *rig, id string) int {
		if strings.HasPrefix(id, "hung") {
			return hangs
		}
		return http.StatusOK
	}
	run(t, app, func(r *rig) {
		body := make([]byte, largeMessageSize)
		for _, id := range []string{"hung0", "hung1", "hung2", "large0", "large1", "large2", "large3"} {
			r.Accept(sample{ID: id, Customer: id, Body: body})
			synctest.Wait()
		}
		r.Accept(sample{ID: "small", Customer: "small"})
		r.until(time.Second)
		assert.Equal(r, []string{"small"}, r.taken(""))
		attemptCount, _ := r.dispatcher.UnderWay()
		assert.Equal(r, 3, attemptCount)

		r.until(sink.SlowAfter + time.Second)
		assert.Len(r, r.taken("large"), 4)
	})
}
