package embedded

import (
	"archive/zip"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded/migrate"
	"github.com/caddy-postern/postern/internal/store/storetest"
	"github.com/caddy-postern/postern/verifier"
)

// Users have stores like testdata/format1.zip. If a test of it fails, fix the
// code or add a migration; never make the fixture again.

// fixtureFingerprint is that of fixtureSecret. With another, every stored event would be held.
const (
	fixtureSecret      = "whsec_fixture"
	fixtureFingerprint = "3df50fd04e41"
)

var fixtureTime = event.At(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))

func fixtureVerifier(t *testing.T) *verifier.Verifier {
	provider, err := verifier.Lookup("stripe")
	require.NoError(t, err)
	v, err := verifier.New(provider, verifier.Options{Secrets: []verifier.Secret{{Value: fixtureSecret, Label: "live"}}})
	require.NoError(t, err)
	return v
}

// fixtureBody is about the charge ch_<object> of the customer cus_<object>.
func fixtureBody(id, object string, amount int) string {
	return fmt.Sprintf(`{"id": %q, "type": "charge.refunded", "created": 1767225600, "api_version": "2025-09-30.clover", "livemode": true, `+
		`"request": {"id": "req_1"}, "data": {"object": {"id": "ch_%s", "customer": "cus_%[2]s", "amount": %d}}}`+"\n", id, object, amount)
}

func fixtureMessage(body string) *event.Message {
	return &event.Message{
		Method: http.MethodPost, TLS: true, Host: "shop.example", URI: "/hook?a=b", RemoteAddr: "192.0.2.1:1",
		Header: http.Header{"X-Odd": {"\xff", "two"}}, Sealed: map[string][]byte{fixtureFingerprint: []byte("sealed")}, Body: []byte(body),
	}
}

// fixtureArrival works the identity out from the body, as this release would.
// Only ch_once is under once_per_object.
func fixtureArrival(t *testing.T, endpoint, body string) *event.Arrival {
	envelope, err := fixtureVerifier(t).Envelope(&verifier.Request{Body: []byte(body)}, verifier.Proof{})
	require.NoError(t, err)
	return &event.Arrival{Message: fixtureMessage(body), Event: &event.Event{
		Endpoint: endpoint, ID: envelope.ID, Type: envelope.Type, ObjectID: envelope.ObjectID, Related: envelope.Related,
		Created: event.At(envelope.Created), Received: fixtureTime.Add(time.Second),
		Secrets:    []dedupe.SecretRef{{Fingerprint: fixtureFingerprint, Label: "live"}},
		Identity:   dedupe.Identify(endpoint, envelope, envelope.ObjectID == "ch_once"),
		Deliveries: []event.Delivery{event.NewDelivery(event.DefaultTarget, event.OrderKey(envelope.OrderKey), 0, 0)},
	}}
}

func openFormat1(t *testing.T) *storetest.Fixture {
	return storetest.NewFixture(t, opener(unzipFormat1(t)))
}

func unzipFormat1(t *testing.T) string {
	archive, err := zip.OpenReader("testdata/format1.zip")
	require.NoError(t, err)
	defer archive.Close()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, archive))
	return dir
}

func listFixture(f *storetest.Fixture, filter store.Filter) (lines []string) {
	events, err := f.Store.List(f.Ctx, filter, 100)
	require.NoError(f, err)
	for _, e := range events {
		lines = append(lines, fmt.Sprintf("%d %s %s %s body=%t held=%t %q", e.Seq, e.Endpoint, e.ID, storetest.State(e), e.HasBody, e.Has("", event.Held), storetest.Reason(e)))
	}
	return lines
}

func TestFingerprintsNeverChange(t *testing.T) {
	assert.Equal(t, fixtureFingerprint, fixtureVerifier(t).Keys()[0].Fingerprint)
}

func TestFormat1Contents(t *testing.T) {
	f := openFormat1(t)
	all := []string{
		`10 paused evt_paused pending body=true held=false ""`,
		`9 shop evt_new pending body=true held=false ""`,
		`8 shop evt_held pending body=true held=true "no secret"`,
		`7 shop evt_retried pending body=true held=false ""`,
		`6 shop evt_once delivered body=false held=false ""`,
		`5 shop evt_discarded discarded body=false held=false "by ann"`,
		`4 shop evt_filtered filtered body=true held=false "not wanted"`,
		`3 shop evt_dead dead body=true held=false "the app answered 500"`,
		`2 shop evt_twin duplicate body=true held=false "twin of evt_delivered"`,
		`1 shop evt_delivered delivered body=true held=false ""`,
	}
	assert.Equal(t, all, listFixture(f, store.Filter{}))
	assert.Equal(t, all, listFixture(f, store.Filter{Secret: fixtureFingerprint, Type: "charge.*"}))
	assert.Equal(t, all[8:], listFixture(f, store.Filter{Object: "ch_a"}))
	assert.Equal(t, all[7:8], listFixture(f, store.Filter{Object: "cus_b"}))
	assert.Equal(t, all[1:2], listFixture(f, store.Filter{ID: "evt_new"}))

	summaries, err := f.Store.Summarize(f.Ctx)
	require.NoError(t, err)
	assert.Equal(t, store.Settings{Retention: event.Retention{Keep: time.Hour, Remember: 96 * time.Hour}}, summaries["shop"].Settings)
	assert.Equal(t, store.Tally{
		Counts:        map[event.State]int{"pending": 3, "held": 1, "delivered": 2, "dead": 1, "duplicate": 1, "filtered": 1, "discarded": 1},
		OldestPending: 1767225601000000,
	}, summaries["shop"].Tally)
	assert.Equal(t, store.Settings{Paused: true}, summaries["paused"].Settings)

	body := fixtureBody("evt_retried", "e", 1)
	fresh := fixtureArrival(t, "shop", body).Event
	assert.Equal(t, &event.Record{
		Event: &event.Event{
			Seq: 7, Endpoint: "shop", ID: "evt_retried", Type: "charge.refunded", ObjectID: "ch_e", Related: []string{"cus_e"},
			Created: 1767225600000000, Received: 1767225601000000, Secrets: []dedupe.SecretRef{{Fingerprint: fixtureFingerprint, Label: "live"}},
			Identity: fresh.Identity, HasBody: true, Copies: 1, History: event.History{{At: 1767225601000000, Kind: "duplicate"}},
			Deliveries: []event.Delivery{{
				Target: "default", OrderKey: fresh.Deliveries[0].OrderKey, State: "pending", Attempts: 1,
				Retry:   event.Retry{Due: 1767225603000000, Wait: 10 * time.Minute, Failures: 1, Spent: time.Second},
				History: event.History{{At: 1767225602000000, Kind: "attempt", Note: "a note", Attempt: 1, Status: 503, Duration: time.Millisecond, Reply: 1}},
			}},
		},
		Message: fixtureMessage(body),
		Replies: map[int][]byte{1: []byte("503 for evt_retried")},
	}, f.Load(7))
	assert.Equal(t, map[int][]byte{1: []byte("200 for evt_delivered")}, f.Load(1).Replies)
	assert.Equal(t, event.Time(1767225602000000), f.Load(1).Event.Finished())
	assert.Nil(t, f.Load(5).Message)
}

func TestFormat1StillDelivers(t *testing.T) {
	f := openFormat1(t)
	// Sweeping rests on the stored sums of what is in use, and must spare what waits.
	require.NoError(t, f.Store.Expire(f.Ctx, fixtureTime.Add(1000*time.Hour)))
	f.Restart()
	assert.Len(t, listFixture(f, store.Filter{}), 5)
	assert.Equal(t, fixtureMessage(fixtureBody("evt_dead", "b", 1)), f.Load(3).Message)

	f.Update(8, func(evt *event.Event) { evt.Deliveries[0].Unhold() })
	// evt_new waits behind evt_retried, for the same customer.
	leases := f.Claim("evt_retried", "evt_held")
	assert.Equal(t, fixtureMessage(fixtureBody("evt_retried", "e", 1)), leases[0].Message)
	assert.Equal(t, fixtureMessage(fixtureBody("evt_held", "f", 1)), leases[1].Message)
	f.Conclude(leases[0], event.Delivered)
	assert.Equal(t, fixtureMessage(fixtureBody("evt_new", "e", 2)), f.Claim("evt_new")[0].Message)
}

func TestFormat1StillKnowsDuplicates(t *testing.T) {
	f := openFormat1(t)
	for _, c := range []struct {
		id, object string
		amount     int
		expected   string
	}{
		{"evt_delivered", "a", 1, `duplicate 1 delivered ""`},
		{"evt_twin", "a", 1, `duplicate 2 duplicate "twin of evt_delivered"`},
		{"evt_discarded", "d", 1, `duplicate 5 discarded "by ann"`},
		{"evt_new", "e", 2, `duplicate 9 pending ""`},
		{"evt_dead", "b", 1, `accepted 3 pending ""`},
		{"evt_triplet", "a", 1, `duplicate 11 duplicate "twin of evt_twin"`},
		{"evt_twice", "once", 2, `duplicate 12 duplicate "same object and type as evt_once"`},
		{"evt_other", "a", 2, `accepted 13 pending ""`},
	} {
		got, err := f.Store.Admit(f.Ctx, fixtureArrival(t, "shop", fixtureBody(c.id, c.object, c.amount)))
		require.NoError(t, err)
		assert.Equal(t, c.expected, fmt.Sprintf("%s %d %s %q", got.Verdict, got.Event.Seq, storetest.State(got.Event), storetest.Reason(got.Event)), c.id)
	}
}

func TestAnInterruptedUpgradeIsRunAgain(t *testing.T) {
	expected := listFixture(openFormat1(t), store.Filter{})
	for name, interrupt := range map[string]func(t *testing.T, dir, old string){
		"while the records are written": func(t *testing.T, dir, old string) {
			written, _ := filepath.Glob(filepath.Join(dir, "segments", "*-*.seg"))
			require.NoError(t, errors.Join(os.Truncate(written[0], 700), os.RemoveAll(filepath.Join(dir, "index")), os.Rename(old, filepath.Join(dir, "index"))))
		},
		"before the new index is complete": func(t *testing.T, dir, old string) {
			require.NoError(t, errors.Join(os.RemoveAll(filepath.Join(dir, "index")), os.Rename(old, filepath.Join(dir, "index"+migrate.Format1Suffix))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := unzipFormat1(t)
			f := storetest.NewFixture(t, opener(dir))
			f.Summary()
			f.Restart(func() { interrupt(t, dir, filepath.Join(unzipFormat1(t), "index")) })
			assert.Equal(t, expected, listFixture(f, store.Filter{}))
			assert.True(t, f.Summary().Settings.Retention.Keep == time.Hour && f.Store.DescribeDamage() == "")
			assert.NoDirExists(t, filepath.Join(dir, "index"+migrate.Format1Suffix))
		})
	}
}
