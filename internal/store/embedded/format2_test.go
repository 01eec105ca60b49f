package embedded

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/directory"
	"github.com/caddy-postern/postern/internal/store/embedded/index"
	"github.com/caddy-postern/postern/internal/store/embedded/segmentlog"
	"github.com/caddy-postern/postern/internal/store/encrypted"
	"github.com/caddy-postern/postern/internal/store/storetest"
	"github.com/caddy-postern/postern/verifier"
)

// See testdata/README.md.
var format2Fixtures = []string{"format2.zip", "format2-killed.zip", "format2-from1.zip"}

// A shownEvent is the part of the output of `caddy postern show` that the store alone determines.
type shownEvent struct {
	Seq                uint64
	Endpoint, ID, Type string
	ObjectID           string `json:"object_id"`
	State              event.State
	Received           time.Time
	Duplicates         int
	Body               string
	Deliveries         []shownDelivery
	Request            struct{ Size int }
	Timeline           []shownStep
}

type shownDelivery struct {
	Target, Reason string
	State          event.State
	Held           bool
	Attempts       int
}

type shownStep struct {
	Time                time.Time
	Kind                event.StepKind
	Target, Note, Reply string
	Attempt, Status     int
}

type shownStatus struct {
	Name    string
	Paused  bool
	Counts  map[event.State]int
	Held    int
	Targets []shownStatus
}

type releasedOutput struct {
	Status struct{ Endpoints []shownStatus }
	Show   map[string][]shownEvent
}

func readTestdata[T any](t *testing.T, name string) (decoded T) {
	content, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(content, &decoded))
	return decoded
}

// openWithFixtureKey opens a store with the encryption key of the format 2 fixtures.
func openWithFixtureKey(t *testing.T, dir string) *storetest.Fixture {
	key, err := encrypted.ParseKey(strings.Repeat("0123456789abcdef", 4))
	require.NoError(t, err)
	return storetest.NewFixture(t, func() store.Backend {
		wrapped := encrypted.Wrap(newStoreWithoutBallast(dir))
		wrapped.Use(encrypted.Keys{key})
		return wrapped
	})
}

func newShownEvent(record *event.Record) shownEvent {
	e := record.Event
	shown := shownEvent{
		Seq: e.Seq, Endpoint: e.Endpoint, ID: e.ID, Type: e.Type, ObjectID: e.ObjectID, State: storetest.State(e),
		Received: e.Received.Std().UTC(), Duplicates: e.Copies, Body: "discarded", Deliveries: []shownDelivery{},
		Timeline: []shownStep{{Time: e.Received.Std().UTC(), Kind: "received"}},
	}
	if record.Message != nil {
		shown.Body, shown.Request.Size = "stored", len(record.Message.Body)
	}
	for _, d := range e.Deliveries {
		shown.Deliveries = append(shown.Deliveries, shownDelivery{d.Target, d.Reason, d.State, d.Held, d.Attempts})
	}
	for target, step := range e.Steps {
		shown.Timeline = append(shown.Timeline, shownStep{
			Time: step.At.Std().UTC(), Kind: step.Kind, Target: target, Note: step.Note,
			Reply: string(record.Replies[step.Reply]), Attempt: step.Attempt, Status: step.Status,
		})
	}
	slices.SortStableFunc(shown.Timeline[1:], func(a, b shownStep) int { return a.Time.Compare(b.Time) })
	return shown
}

func checkTally(t *testing.T, expected shownStatus, actual store.Tally) {
	for state, count := range expected.Counts {
		assert.Equal(t, count, actual.Counts[state], "%s: %s", expected.Name, state)
	}
	assert.Equal(t, expected.Held, actual.Counts[event.Held], "%s: held", expected.Name)
}

// checkFormat2Contents compares a store with the output of the release that wrote the fixture.
func checkFormat2Contents(f *storetest.Fixture, name string) {
	expected := readTestdata[releasedOutput](f.T, name+".json")
	records := f.ExportAll()
	require.Len(f, records, len(expected.Show))
	for _, record := range records {
		actual := []shownEvent{newShownEvent(f.Load(record.Event.Seq))}
		assert.Equal(f, expected.Show[record.Event.ID], actual)
		found, err := f.Store.List(f.Ctx, store.Filter{ID: record.Event.ID}, 10)
		require.NoError(f, err)
		assert.Equal(f, []*event.Event{record.Event}, found)
	}

	summaries, err := f.Store.Summarize(f.Ctx)
	require.NoError(f, err)
	for _, endpoint := range expected.Status.Endpoints {
		summary := summaries[endpoint.Name]
		checkTally(f.T, endpoint, summary.Tally)
		assert.Equal(f, endpoint.Paused, summary.Settings.Paused, endpoint.Name)
		assert.Equal(f, 36500*24*time.Hour, summary.Settings.Retention.Keep, endpoint.Name)
		for _, target := range endpoint.Targets {
			checkTally(f.T, target, summary.Target(target.Name))
			assert.Equal(f, target.Paused, summary.Settings.IsPaused(target.Name), "%s/%s", endpoint.Name, target.Name)
		}
	}

	original := unzipFixture(f.T, name)
	files, err := os.ReadDir(filepath.Join(original, "traffic"))
	require.NoError(f, err)
	expectedCharts := map[string][]byte{}
	for _, file := range files {
		endpoint, err := hex.DecodeString(file.Name())
		require.NoError(f, err)
		chart, err := os.ReadFile(filepath.Join(original, "traffic", file.Name()))
		require.NoError(f, err)
		expectedCharts[store.ChartPrefix+string(endpoint)] = chart
	}
	charts, err := f.Store.ListValues(f.Ctx, store.ChartPrefix)
	require.NoError(f, err)
	assert.Equal(f, expectedCharts, charts)
}

func TestFormat2Contents(t *testing.T) {
	for _, name := range format2Fixtures {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := unzipFixture(t, name)
			f := openWithFixtureKey(t, dir)
			checkFormat2Contents(f, name)
			assert.NoDirExists(t, filepath.Join(dir, "traffic"))

			f.Expire(0)
			f.Restart()
			checkFormat2Contents(f, name)
			assert.Empty(t, f.Store.DescribeDamage())

			expected := readContents(f)
			f.Restart(func() { require.NoError(t, os.RemoveAll(filepath.Join(dir, "index"))) })
			waitForRebuild(f)
			assert.Equal(t, expected, readContents(f))
		})
	}
}

func TestFormat2KeepsItsAlertState(t *testing.T) {
	f := openWithFixtureKey(t, unzipFixture(t, "format2.zip"))
	alerts, err := f.Store.ListValues(f.Ctx, store.AlertPrefix)
	require.NoError(t, err)
	assert.Len(t, alerts, 2, "dead_events and held_events")
}

func TestFormat2StillDelivers(t *testing.T) {
	f := openWithFixtureKey(t, unzipFixture(t, "format2-killed.zip"))
	claimIDs := func(endpoint, target string) (ids []string) {
		leases, _, err := f.Store.Claim(f.Ctx, event.QueueID{Endpoint: endpoint, Target: target}, storetest.Everything)
		require.NoError(t, err)
		for _, lease := range leases {
			assert.Contains(t, string(lease.Message.Body), lease.Event.ID)
			ids = append(ids, lease.Event.ID)
		}
		return ids
	}
	assert.Empty(t, claimIDs("github", event.DefaultTarget), "the endpoint is paused")
	assert.Empty(t, claimIDs("stripe", "analytics"), "the target is paused")
	assert.Empty(t, claimIDs("stripe", "billing"), "its deliveries are delayed")
	// evt_killed_unindexed has no backoff, so the head of its partition is due.
	assert.Contains(t, claimIDs("stripe", event.DefaultTarget), "evt_queue_1")

	require.NoError(t, f.Store.Configure(f.Ctx, "stripe", func(s *store.Settings) { s.PausedTargets = nil }))
	assert.Equal(t, []string{"evt_sealed", "evt_paused_target", "evt_encrypted_paused", "evt_killed_paused"},
		claimIDs("stripe", "analytics"))
}

type fixtureRequest struct {
	Path, Body string
	Headers    map[string]string
	// Resend has the released version's verdict on a second copy, by fixture.
	Resend map[string]event.Verdict
}

// parseEnvelope returns the request's endpoint, and what this release reads from it.
func (r *fixtureRequest) parseEnvelope(t *testing.T) (endpoint string, envelope *verifier.Envelope) {
	endpoint = strings.Replace(r.Path[1:], "hook", "stripe", 1)
	provider, err := verifier.Lookup(strings.Replace(endpoint, "payments", "stripe", 1))
	require.NoError(t, err)
	secret := verifier.Secret{Value: fixtureSecret}
	if endpoint == "adyen" {
		secret.Value = "abcd"
	}
	v, err := verifier.New(provider, verifier.Options{Secrets: []verifier.Secret{secret}})
	require.NoError(t, err)
	request := &verifier.Request{Header: http.Header{}, Body: []byte(r.Body)}
	for key, value := range r.Headers {
		request.Header.Set(key, value)
	}
	envelope, err = v.Envelope(request, verifier.Proof{})
	require.NoError(t, err)
	return endpoint, envelope
}

// findOriginal looks a request up under each key scope, and returns an arrival with the keys that found it.
func findOriginal(f *storetest.Fixture, request fixtureRequest) (*event.Record, *event.Arrival) {
	endpoint, envelope := request.parseEnvelope(f.T)
	scopes, err := f.Store.GetKeyScopes(f.Ctx, endpoint)
	require.NoError(f, err)
	// Format 1 events have the keys of the first release.
	former := *envelope
	former.Keys = envelope.FormerKeys
	for _, scope := range scopes {
		for _, candidate := range []*verifier.Envelope{envelope, &former} {
			if len(candidate.Keys) == 0 {
				continue
			}
			identity := dedupe.Identify(scope, candidate, false)
			record, err := f.Store.Find(f.Ctx, identity.IDs[0])
			if err == nil {
				arrival := sample{ID: record.Event.ID, Endpoint: endpoint, Body: []byte(request.Body)}.Arrival()
				arrival.Event.Identity, arrival.Event.Secrets = identity, record.Event.Secrets
				return record, arrival
			}
			require.ErrorIs(f, err, store.ErrNotFound)
		}
	}
	require.FailNow(f, "no duplicate key leads to the request", request.Body)
	return nil, nil
}

func TestFormat2StillKnowsDuplicates(t *testing.T) {
	requests := readTestdata[[]fixtureRequest](t, "format2-requests.json")
	for _, name := range format2Fixtures {
		for _, hasIndex := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " hasIndex=", hasIndex), func(t *testing.T) {
				t.Parallel()
				dir := unzipFixture(t, name)
				if !hasIndex {
					require.NoError(t, os.RemoveAll(filepath.Join(dir, "index")))
				}
				f := openWithFixtureKey(t, dir)
				f.Store.Follow(directory.New(f.Backend, directory.Declarations{"payments": "legacy"}))
				waitForRebuild(f)
				for _, request := range requests {
					expected, isInFixture := request.Resend[name]
					if !isInFixture {
						continue
					}
					original, arrival := findOriginal(f, request)
					if original.Event.HasBody {
						assert.Equal(t, request.Body, string(original.Message.Body))
					}
					// The release had the fixture's config, so it filtered the event again, or its targets revived it.
					if expected == event.VerdictFiltered {
						arrival.Event.Skip(event.Filtered, "", event.Now())
					} else if original.Event.Has("billing", event.Dead) {
						arrival.Event.AddDelivery(event.NewDelivery("billing", 0, 0, 0))
					}
					admission, err := f.Store.Admit(f.Ctx, arrival)
					require.NoError(t, err)
					assert.Equal(t, expected, admission.Verdict, original.Event.ID)
					assert.Equal(t, original.Event.Seq, admission.Event.Seq, original.Event.ID)
				}
			})
		}
	}
}

// The upgrade marks the index as format 3, appends one segment of key-value entries, and deletes the chart files.
func TestAnInterruptedUpgradeFromFormat2IsRunAgain(t *testing.T) {
	for _, name := range format2Fixtures {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			upgraded := unzipFixture(t, name)
			f := openWithFixtureKey(t, upgraded)
			expectedValues, err := f.Store.ListValues(f.Ctx, "")
			require.NoError(t, err)
			log, err := segmentlog.Open(filepath.Join(upgraded, "segments"))
			require.NoError(t, err)
			segmentPath := log.Path(log.End().Segment)
			appended, err := os.ReadFile(segmentPath)
			require.NoError(t, err)

			lastRecord := bytes.LastIndex(appended, appended[:8]) // the segment begins with its marker
			for _, size := range []int{0, len(appended) / 2, lastRecord, len(appended) - 1, len(appended)} {
				t.Run(fmt.Sprint(size*100/len(appended), " percent"), func(t *testing.T) {
					dir := unzipFixture(t, name)
					markIndexComplete(t, filepath.Join(dir, "index"))
					path := filepath.Join(dir, "segments", filepath.Base(segmentPath))
					require.NoError(t, os.WriteFile(path, appended[:size], 0o600))

					resumed := openWithFixtureKey(t, dir)
					checkFormat2Contents(resumed, name)
					values, err := resumed.Store.ListValues(resumed.Ctx, "")
					require.NoError(t, err)
					assert.Equal(t, expectedValues, values)
					assert.Empty(t, resumed.Store.DescribeDamage())
				})
			}
		})
	}
}

func markIndexComplete(t *testing.T, dir string) {
	opened, err := index.Open(index.Options{Dir: dir, Logger: zap.NewNop(), PrepareWrite: func() error { return nil }})
	require.NoError(t, err)
	require.NoError(t, errors.Join(opened.MarkComplete(), opened.Close()))
}
