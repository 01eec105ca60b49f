package backup_test

import (
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/operate"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/backup"
	"github.com/caddy-postern/postern/internal/store/embedded"
	"github.com/caddy-postern/postern/internal/store/storetest"
	"github.com/caddy-postern/postern/verifier"
)

// Users have backups like this one, which is of the embedded store's fixture. If
// a test of it fails, fix the code; never make the fixture again.
// Package modeltest restores testdata/format2.backup, into both backends.
const format1 = "testdata/format1.backup"

func openInbox(t *testing.T, dir string) (*storetest.Fixture, *operate.Operator) {
	f := storetest.NewFixture(t, func() store.Backend {
		return embedded.New(embedded.Options{Dir: dir, Logger: zap.NewNop()})
	})
	return f, &operate.Operator{Store: f.Store, Logger: zap.NewNop()}
}

func restoreFormat1(t *testing.T) *storetest.Fixture {
	file, err := os.Open(format1)
	require.NoError(t, err)
	defer file.Close()
	f, operator := openInbox(t, t.TempDir())
	restored, err := operator.Restore(f.Ctx, file, t.TempDir(), func(int, int) {})
	require.NoError(t, err)
	require.Equal(t, &operate.Restored{Added: 10}, restored)
	return f
}

func fixtureBody(id, object string) []byte {
	return fmt.Appendf(nil, `{"id": %q, "type": "charge.refunded", "created": 1767225600, `+
		`"api_version": "2025-09-30.clover", "livemode": true, `+
		`"request": {"id": "req_1"}, "data": {"object": {"id": "ch_%s", "customer": "cus_%[2]s", "amount": 1}}}`+"\n",
		id, object)
}

func TestFormat1Header(t *testing.T) {
	file, err := os.Open(format1)
	require.NoError(t, err)
	defer file.Close()
	reader, err := backup.NewReader(file)
	require.NoError(t, err)
	assert.Equal(t, 10, reader.Header.Events)
	assert.Equal(t, map[string]store.Settings{
		"shop": {
			Retention: event.Retention{Keep: time.Hour, Remember: 96 * time.Hour}, FormerKeyScopes: []string{"shop"},
		},
		"paused": {Paused: true, FormerKeyScopes: []string{"paused"}},
	}, reader.Header.Settings)
}

func TestFormat1Restores(t *testing.T) {
	f := restoreFormat1(t)
	records, err := f.Store.Export(f.Ctx, 0)
	require.NoError(t, err)
	var lines []string
	for _, r := range records {
		lines = append(lines, fmt.Sprintf("%s %s %s body=%t reply=%q",
			r.Event.Endpoint, r.Event.ID, storetest.State(r.Event), r.Message != nil, r.Replies[1]))
	}
	assert.Equal(t, []string{
		`shop evt_delivered delivered body=true reply="200 for evt_delivered"`,
		`shop evt_twin duplicate body=true reply=""`,
		`shop evt_dead dead body=true reply="500 for evt_dead"`,
		`shop evt_filtered filtered body=true reply=""`,
		`shop evt_discarded discarded body=false reply=""`,
		`shop evt_once delivered body=false reply=""`,
		`shop evt_retried pending body=true reply="503 for evt_retried"`,
		`shop evt_held pending body=true reply=""`,
		`shop evt_new pending body=true reply=""`,
		`paused evt_paused pending body=true reply=""`,
	}, lines)

	found, err := f.Store.List(f.Ctx, store.Filter{Object: "cus_b"}, 10)
	require.NoError(t, err)
	require.Len(t, found, 1)
	assert.Equal(t, "evt_dead", found[0].ID)

	// evt_new waits behind evt_retried, for the same customer.
	leases := f.Claim("evt_retried", "evt_held")
	assert.Equal(t, []dedupe.SecretRef{{Fingerprint: "3df50fd04e41", Label: "live"}}, leases[0].Event.Secrets)
	assert.Equal(t, &event.Message{
		Method: http.MethodPost, TLS: true, Host: "shop.example", URI: "/hook?a=b", RemoteAddr: "192.0.2.1:1",
		Header: http.Header{"X-Odd": {"\xff", "two"}}, Sealed: map[string][]byte{"3df50fd04e41": []byte("sealed")},
		Body: fixtureBody("evt_retried", "e"),
	}, leases[0].Message)
}

func TestFormat1StillKnowsDuplicates(t *testing.T) {
	f := restoreFormat1(t)
	provider, err := verifier.Lookup("stripe")
	require.NoError(t, err)
	v, err := verifier.New(provider, verifier.Options{Secrets: []verifier.Secret{{Value: "whsec_fixture"}}})
	require.NoError(t, err)
	for id, reason := range map[string]string{"evt_delivered": "", "evt_triplet": "twin of evt_twin"} {
		body := fixtureBody(id, "a")
		envelope, err := v.Envelope(&verifier.Request{Body: body}, verifier.Proof{})
		require.NoError(t, err)
		got, err := f.Store.Admit(f.Ctx, &event.Arrival{Message: &event.Message{Body: body}, Event: &event.Event{
			Endpoint: "shop", ID: id, Created: event.At(envelope.Created), Received: event.Now(),
			Identity:   dedupe.Identify("shop", envelope, false),
			Deliveries: []event.Delivery{event.NewDelivery(event.DefaultTarget, 0, 0, 0)},
		}})
		require.NoError(t, err)
		assert.Equal(t, event.VerdictDuplicate, got.Verdict, id)
		assert.Equal(t, reason, storetest.Reason(got.Event), id)
	}
}
