package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// member is one event of a GoCardless batch.
func member(id, resource string) string {
	return fmt.Sprintf(`{"id": %q, "resource_type": %q, "action": "created"}`, id, resource)
}

func batchOf(members ...string) request {
	body := `{"events": [` + strings.Join(members, ", ") + `]}`
	return postJSON(body).withHeader("Webhook-Signature", hexMAC(body))
}

func TestBatchIsADuplicateOnlyIfAllItsMembersAre(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "gocardless", "concurrency 1")
	a, b, c, d := member(
		"EV1",
		"payments",
	), member(
		"EV2",
		"payments",
	), member(
		"EV3",
		"payments",
	), member(
		"EV4",
		"payments",
	)

	for _, step := range []struct {
		outcome string
		batch   request
	}{
		{accepted, batchOf(a, b)},
		{duplicate, batchOf(a, b)},
		{duplicate, batchOf(b)},
		{accepted, batchOf(a, c)},
		{duplicate, batchOf(c, b)},
		{accepted, batchOf(d, d, a)},
	} {
		s.expect(step.outcome, step.batch)
		if step.outcome == accepted {
			assert.Equal(
				t,
				step.batch.header.Get("Webhook-Signature"),
				app.expectBody(step.batch).Header.Get("Webhook-Signature"),
			)
		}
	}
}

func TestBatchPassesTheFilterWholeIfAnyMemberDoes(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "gocardless", "events payments.*", "concurrency 1")
	mixed := batchOf(member("EV3", "mandates"), member("EV4", "payments"))

	s.expect(filtered, batchOf(member("EV1", "mandates"), member("EV2", "refunds")))
	s.expect(accepted, mixed)

	app.expectBody(mixed)
}

func TestShowFindsABatchByAMember(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "gocardless")
	batch := batchOf(member("EV1", "payments"), member("EV2", "payments"))
	s.expect(accepted, batch)
	id := app.expectBody(batch).Header.Get("Postern-Event-Id")

	for _, memberID := range []string{"EV1", "EV2"} {
		assert.Equal(t, id, posternJSON[storedEvent](s, "show", memberID).ID)
	}
}

func TestLargestBatchIsRememberedByEachMember(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "gocardless")
	members := make([]string, 5000)
	for i := range members {
		members[i] = member(fmt.Sprint("EV", i), "payments")
	}
	batch := batchOf(members...)

	s.expect(accepted, batch)

	id := app.expectBody(batch).Header.Get("Postern-Event-Id")
	s.expect(duplicate, batch)
	s.expect(duplicate, batchOf(members[4999], members[0]))
	assert.Equal(t, id, posternJSON[storedEvent](s, "show", "EV4999").ID)
}
