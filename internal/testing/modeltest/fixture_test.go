package modeltest

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/engine"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/intake"
	"github.com/caddy-postern/postern/internal/operate"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/directory"
	"github.com/caddy-postern/postern/internal/store/encrypted"
	"github.com/caddy-postern/postern/internal/store/storetest"
	"github.com/caddy-postern/postern/internal/testing/pgtest"
	"github.com/caddy-postern/postern/verifier"
)

// A released binary wrote these from the requests in requestsPath. Its status and its description of each event are
// beside each, with the suffix ".json". If a test of one fails, fix the code or add a migration; never regenerate it.
const (
	schema2Path       = "../../store/postgres/testdata/schema2.sql"
	format2BackupPath = "../../store/backup/testdata/format2.backup"
	requestsPath      = "testdata/format2-requests.jsonl"
	fixtureKey        = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
)

// An upgradedNode is an engine with the fixtures' last config. It starts no deliveries.
type upgradedNode struct {
	*engine.Engine
	t               *testing.T
	config          *engine.Config
	endpointsByPath map[string]*endpoint.Endpoint
}

func startUpgradedNode(t *testing.T, stored data) *upgradedNode {
	declarations := directory.Declarations{"stripe": "", "payments": "legacy", "github": ""}
	n := &upgradedNode{
		Engine: engine.New(stored.open, zap.NewNop(), engine.Node{}, func() bool { return false }), t: t,
		config:          &engine.Config{Declarations: declarations},
		endpointsByPath: map[string]*endpoint.Endpoint{},
	}
	n.addEndpoint("payments", "stripe", verifier.Secret{Value: "whsec_fixture_payments", Label: "live"})
	n.addEndpoint("github", "github", verifier.Secret{Value: "fixture"})
	at := n.addEndpoint("stripe", "stripe", verifier.Secret{Value: "whsec_fixture", Label: "live"})
	at.Filter.Events = []string{"charge.*", "invoice.*", "payout.*", "customer.*"}
	billingFilter := endpoint.Filter{Events: []string{"charge.*", "invoice.*"}}
	analyticsFilter := endpoint.Filter{Events: []string{"charge.*", "payout.*"}}
	at.Targets = append(at.Targets,
		&endpoint.Target{Name: billing, Endpoint: at, Filter: billingFilter},
		&endpoint.Target{Name: analytics, Endpoint: at, Filter: analyticsFilter},
	)
	key, err := encrypted.ParseKey(fixtureKey)
	require.NoError(t, err)
	n.Backend.Use(encrypted.Keys{key})
	n.Attach(n.config)
	n.Store.Follow(n.config.Store)
	n.Store.Start()
	t.Cleanup(func() { require.NoError(t, n.Close()) })
	return n
}

func (n *upgradedNode) addEndpoint(name, providerName string, signingSecret verifier.Secret) *endpoint.Endpoint {
	provider, err := verifier.Lookup(providerName)
	require.NoError(n.t, err)
	at := &endpoint.Endpoint{Name: name, Path: "/" + name, MaxBody: endpoint.DefaultMaxBody}
	at.StoreID = func() string { return "fixture" }
	at.Verifier, err = verifier.New(provider, verifier.Options{Secrets: []verifier.Secret{signingSecret}})
	require.NoError(n.t, err)
	at.Default = &endpoint.Target{Name: event.DefaultTarget, Endpoint: at, Concurrency: 1}
	at.Targets = []*endpoint.Target{at.Default}
	n.endpointsByPath[at.Path] = at
	return at
}

// A fixtureRequest is one that the released binary received.
type fixtureRequest struct {
	Path, Body string
	Headers    map[string]string
	// Resend is that binary's outcome for sending it again to the fixture.
	Resend string
}

func readFixtureRequests(t *testing.T) (requests []fixtureRequest) {
	for line := range bytes.Lines(readFile(t, requestsPath)) {
		var request fixtureRequest
		require.NoError(t, json.Unmarshal(line, &request))
		requests = append(requests, request)
	}
	return requests
}

func (r *fixtureRequest) getEventID(t *testing.T) string {
	var body struct{ ID string }
	require.NoError(t, json.Unmarshal([]byte(r.Body), &body))
	return cmp.Or(body.ID, r.Headers["X-GitHub-Delivery"])
}

// resend signs the request with its endpoint's present secret, and returns the outcome.
func (n *upgradedNode) resend(sent fixtureRequest) string {
	address := "http://shop.example" + sent.Path
	request := httptest.NewRequestWithContext(n.t.Context(), http.MethodPost, address, strings.NewReader(sent.Body))
	for name, value := range sent.Headers {
		request.Header.Set(name, value)
	}
	stripeSecrets := map[string]string{"/stripe": "whsec_fixture", "/payments": "whsec_fixture_payments"}
	if value, isStripe := stripeSecrets[sent.Path]; isStripe {
		request.Header.Set("Stripe-Signature", signatureHeader(sent.Body, time.Now(), secret{value: value}))
	} else {
		mac := hmac.New(sha256.New, []byte("fixture"))
		mac.Write([]byte(sent.Body))
		request.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
	}
	handler := n.NewIntake(n.config, n.endpointsByPath[sent.Path])
	destination := dedupe.Destination{Host: request.Host, Path: sent.Path, OnePath: true}
	call := intake.Call{Writer: httptest.NewRecorder(), Request: request, Destination: destination}
	return handler.Serve(call).Outcome
}

// These have the fields of the released binary's JSON that come from the store.
type (
	report struct {
		Status struct{ Endpoints []reportedQueue }
		Show   map[string][]reportedEvent
	}
	reportedQueue struct {
		Name    string
		Counts  map[event.State]int
		Held    int
		Paused  bool
		Targets []reportedQueue
	}
	reportedEvent struct {
		Endpoint, Type, Reason, Body string
		ObjectID                     string `json:"object_id"`
		Related                      []string
		State                        event.State
		Created, Received            time.Time
		Duplicates                   int
		Deliveries                   []reportedDelivery
		Timeline                     []reportedStep
	}
	reportedDelivery struct {
		Target, Reason string
		State          event.State
		Held           bool
		Attempts       int
		NextRetry      time.Time `json:"next_retry"`
	}
	reportedStep struct {
		Time                      time.Time
		Kind, Target, Note, Reply string
		Attempt, Status           int
		Succeeded                 bool
	}
)

func readReport(t *testing.T, fixturePath string) (expected report) {
	require.NoError(t, json.Unmarshal(readFile(t, fixturePath+".json"), &expected))
	return expected
}

func describeRecord(record *event.Record) reportedEvent {
	e := record.Event
	described := reportedEvent{
		Endpoint: e.Endpoint, Type: e.Type, ObjectID: e.ObjectID, Related: e.Related, Body: "discarded",
		Created: e.Created.Std(), Received: e.Received.Std(), Duplicates: e.Copies,
		Deliveries: []reportedDelivery{}, Timeline: []reportedStep{{Time: e.Received.Std(), Kind: "received"}},
	}
	described.State, described.Reason = e.State()
	if record.Message != nil {
		described.Body = "stored"
	}
	for _, d := range e.Deliveries {
		described.Deliveries = append(described.Deliveries,
			reportedDelivery{d.Target, d.Reason, d.State, d.Held, d.Attempts, d.Retry.Due.Std()})
	}
	for target, step := range e.Steps {
		described.Timeline = append(described.Timeline, reportedStep{
			step.At.Std(), string(step.Kind), target, step.Note, string(record.Replies[step.Reply]),
			step.Attempt, step.Status, step.Succeeded,
		})
	}
	slices.SortStableFunc(described.Timeline, func(a, b reportedStep) int { return a.Time.Compare(b.Time) })
	return described
}

func (n *upgradedNode) checkEvents(expected report) {
	t, requests := n.t, readFixtureRequests(n.t)
	events, err := n.Store.List(t.Context(), store.Filter{}, 100)
	require.NoError(t, err)
	require.Len(t, events, len(expected.Show))
	for _, e := range events {
		record, err := n.Store.Load(t.Context(), e.Seq)
		require.NoError(t, err)
		actual := []reportedEvent{describeRecord(record)}
		assert.Equal(t, expected.Show[e.ID], actual, e.ID)
		found, err := n.Store.List(t.Context(), store.Filter{ID: e.ID, Object: e.ObjectID}, 100)
		require.NoError(t, err)
		assert.Len(t, found, 1, "events with the ID %s", e.ID)
		if record.Message == nil {
			continue
		}
		sent := requests[slices.IndexFunc(requests, func(r fixtureRequest) bool { return r.getEventID(t) == e.ID })]
		assert.Equal(t, sent.Body, string(record.Message.Body))
		restored, _, err := n.endpointsByPath[sent.Path].Restore(record.Message)
		require.NoError(t, err)
		assert.Equal(t, sent.Headers["Authorization"], restored.Header.Get("Authorization"), e.ID)
	}
}

func (n *upgradedNode) checkSummaries(expected report) {
	summaries, err := n.Store.Summarize(n.t.Context())
	require.NoError(n.t, err)
	checkQueue := func(queue reportedQueue, tally store.Tally, isPaused bool) {
		counts := maps.Clone(queue.Counts)
		counts[event.Held] = queue.Held
		maps.DeleteFunc(counts, func(_ event.State, count int) bool { return count == 0 })
		assert.Equal(n.t, counts, tally.Counts, queue.Name)
		assert.Equal(n.t, queue.Paused, isPaused, queue.Name)
	}
	for _, at := range expected.Status.Endpoints {
		summary := summaries[at.Name]
		checkQueue(at, summary.Tally, summary.Settings.Paused)
		for _, target := range at.Targets {
			checkQueue(target, summary.Target(target.Name), summary.Settings.IsPaused(target.Name))
		}
	}
}

// deliverAll settles all that a queue gives as delivered, and returns the events' IDs in that order.
func (n *upgradedNode) deliverAll(endpointName, target string) (ids []string) {
	queue := event.QueueID{Endpoint: endpointName, Target: target}
	for {
		leases, _, err := n.Store.Claim(n.t.Context(), queue, storetest.Everything)
		require.NoError(n.t, err)
		if len(leases) == 0 {
			return ids
		}
		for _, lease := range leases {
			ids = append(ids, lease.Event.ID)
			conclude := func(_ *event.Event, d *event.Delivery) { d.Conclude(event.Delivered, "", event.Now()) }
			_, err := n.Store.Settle(n.t.Context(), lease, store.Settlement{Change: conclude})
			require.NoError(n.t, err)
		}
	}
}

func (n *upgradedNode) register() {
	for name := range n.config.Declarations {
		require.NoError(n.t, n.Store.Register(n.t.Context(), name, func(*store.Settings) {}))
	}
}

// checkDuplicates expects heldOutcome for evt_held, and otherwise the released binary's outcomes.
func (n *upgradedNode) checkDuplicates(heldOutcome string) {
	for _, request := range readFixtureRequests(n.t) {
		id := request.getEventID(n.t)
		if id == "evt_held" {
			request.Resend = heldOutcome
		}
		assert.Equal(n.t, request.Resend, n.resend(request), id)
	}
	events, err := n.Store.List(n.t.Context(), store.Filter{}, 100)
	require.NoError(n.t, err)
	assert.Len(n.t, events, 21, "a resend must add no event")
}

// checkQueues follows checkDuplicates, which revives evt_held and evt_dead.
func (n *upgradedNode) checkQueues() {
	t := n.t
	assert.Empty(t, n.deliverAll("github", event.DefaultTarget))
	assert.Empty(t, n.deliverAll("stripe", analytics))
	for _, name := range []string{"github", "stripe"} {
		resume := func(settings *store.Settings) { settings.Paused, settings.PausedTargets = false, nil }
		require.NoError(t, n.Store.Configure(t.Context(), name, resume))
	}
	assert.Equal(t, []string{"00000000-0000-4000-8000-000000000001"}, n.deliverAll("github", event.DefaultTarget))
	assert.Equal(t, []string{"evt_sealed", "evt_paused_target", "evt_encrypted_paused"},
		n.deliverAll("stripe", analytics))
	assert.Equal(t, []string{"evt_dead"}, n.deliverAll("stripe", billing), "evt_delayed is due in 2126")
	assert.Equal(t, []string{"evt_before_rename_pending", "evt_after_rename_pending"},
		n.deliverAll("payments", event.DefaultTarget))
	ids := n.deliverAll("stripe", event.DefaultTarget)
	assert.ElementsMatch(t, []string{"evt_held", "evt_backoff", "evt_queue_1", "evt_queue_2", "evt_queue_3"}, ids)
	ids = slices.DeleteFunc(ids, func(id string) bool { return !strings.HasPrefix(id, "evt_queue_") })
	assert.IsIncreasing(t, ids)
}

// runAfterBackoff runs check on a fake clock, which it sets to a day after the fixtures were written.
func runAfterBackoff(t *testing.T, check func(*testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2027, 1, 9, 13, 0, 0, 0, time.UTC)))
		check(t)
	})
}

func readFile(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

func TestSchema2OpensWhole(t *testing.T) {
	t.Parallel()
	stored := newDatabase(t)
	require.NoError(t, pgtest.Exec(t.Context(), stored.url, string(readFile(t, schema2Path))))
	runAfterBackoff(t, func(t *testing.T) {
		n, expected := startUpgradedNode(t, stored), readReport(t, schema2Path)
		n.register()
		n.checkEvents(expected)
		n.checkSummaries(expected)
		n.checkDuplicates("accepted")
		n.checkQueues()
	})
}

// unholdEvent takes back the hold that the released binary's dispatcher put on evt_held after the restore.
func unholdEvent(expected report) {
	held := &expected.Show["evt_held"][0]
	held.Reason, held.Timeline = "", held.Timeline[:len(held.Timeline)-1]
	held.Deliveries[0].Held, held.Deliveries[0].Reason = false, ""
	for i := range expected.Status.Endpoints {
		at := &expected.Status.Endpoints[i]
		at.Held, at.Targets[0].Held = 0, 0
	}
}

func TestFormat2BackupRestoresWhole(t *testing.T) {
	for name, newData := range dataConstructors {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stored := newData(t)
			runAfterBackoff(t, func(t *testing.T) {
				n, expected := startUpgradedNode(t, stored), readReport(t, format2BackupPath)
				unholdEvent(expected)
				n.register()
				operator := &operate.Operator{Store: n.Store, Logger: zap.NewNop()}
				for _, addedCount := range []int{21, 0} {
					stream := bytes.NewReader(readFile(t, format2BackupPath))
					restored, err := operator.Restore(t.Context(), stream, t.TempDir(), func(int, int) {})
					require.NoError(t, err)
					require.Equal(t, addedCount, restored.Added)
				}
				n.checkEvents(expected)
				n.checkSummaries(expected)
				n.checkDuplicates("duplicate")
				n.checkQueues()
			})
		})
	}
}
