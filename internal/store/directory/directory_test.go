package directory_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/operate"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/directory"
	"github.com/caddy-postern/postern/internal/store/embedded"
	"github.com/caddy-postern/postern/internal/store/storetest"
)

// config has each endpoint's name, with its renamed_from.
type config = directory.Declarations

// A node is an embedded store that is used as the engine and intake use it.
type node struct {
	*storetest.Fixture
	declared config
}

func startNode(t *testing.T, declared config) *node {
	options := embedded.Options{Dir: t.TempDir(), Logger: zap.NewNop()}
	n := &node{Fixture: storetest.NewFixture(t, func() store.Backend { return embedded.New(options) })}
	n.loadConfig(declared)
	return n
}

func (n *node) declare(declared config) {
	n.declared = declared
	n.Store.Follow(directory.New(n.Backend, declared))
}

func (n *node) loadConfig(declared config) {
	n.declare(declared)
	for name := range declared {
		require.NoError(n, n.Store.Register(n.Ctx, name, func(*store.Settings) {}))
	}
	n.mergeEvents()
}

// mergeEvents is the engine's periodic job.
func (n *node) mergeEvents() {
	_, err := n.Store.Summarize(n.Ctx)
	require.NoError(n, err)
	for name := range n.declared {
		_, err := n.Store.MergeEvents(n.Ctx, name, "")
		require.NoError(n, err)
	}
}

// admit gives every event the same order key.
func (n *node) admit(name, id string) event.Verdict {
	scopes, err := n.Store.GetKeyScopes(n.Ctx, name)
	require.NoError(n, err)
	arrival := storetest.Sample{ID: id, Endpoint: scopes[0], Customer: "cus_1"}.Arrival()
	for _, scope := range scopes[1:] {
		former := storetest.Sample{ID: id, Endpoint: scope}.Arrival().Event.Identity
		arrival.Event.Identity = arrival.Event.Identity.WithFormer(former)
	}
	arrival.Event.Endpoint = name
	admission, err := n.Store.Admit(n.Ctx, arrival)
	require.NoError(n, err)
	return admission.Verdict
}

func (n *node) requireAccepted(name string, ids ...string) {
	n.Helper()
	for _, id := range ids {
		require.Equal(n, event.VerdictAccepted, n.admit(name, id), "%s at %s", id, name)
	}
}

func (n *node) requireDuplicates(name string, ids ...string) {
	n.Helper()
	for _, id := range ids {
		require.Equal(n, event.VerdictDuplicate, n.admit(name, id), "%s at %s", id, name)
	}
}

func (n *node) setPaused(name string, isPaused bool) {
	require.NoError(n, n.Store.Configure(n.Ctx, name, func(settings *store.Settings) { settings.Paused = isPaused }))
}

func (n *node) claim(name string) []*store.Lease {
	queue := event.QueueID{Endpoint: name, Target: event.DefaultTarget}
	leases, _, err := n.Store.Claim(n.Ctx, queue, storetest.Everything)
	require.NoError(n, err)
	return leases
}

// requireDeliveries empties an endpoint's queue, which must give exactly these events in this order.
func (n *node) requireDeliveries(name string, expected ...string) {
	n.Helper()
	var delivered []string
	for leases := n.claim(name); len(leases) > 0; leases = n.claim(name) {
		require.Len(n, leases, 1, "the events share an order key")
		assert.Equal(n, name, leases[0].Event.Endpoint)
		delivered = append(delivered, leases[0].Event.ID)
		n.Conclude(leases[0], event.Delivered)
	}
	require.Equal(n, expected, delivered, "deliveries at %s", name)
}

// requirePausedDeliveries is requireDeliveries for an endpoint that must be paused, and resumes it.
func (n *node) requirePausedDeliveries(name string, expected ...string) {
	n.Helper()
	require.Empty(n, n.claim(name), "%s must be paused", name)
	n.setPaused(name, false)
	n.requireDeliveries(name, expected...)
}

// requireEventCounts requires that Summarize has exactly these endpoints, and that List agrees with it.
func (n *node) requireEventCounts(expected map[string]int) {
	n.Helper()
	summaries, err := n.Store.Summarize(n.Ctx)
	require.NoError(n, err)
	counts := map[string]int{}
	for name, summary := range summaries {
		counts[name] = summary.Events
		events, err := n.Store.List(n.Ctx, store.Filter{Endpoint: name}, 100)
		require.NoError(n, err)
		require.Len(n, events, summary.Events, name)
		for _, e := range events {
			assert.Equal(n, name, e.Endpoint)
		}
	}
	require.Equal(n, expected, counts)
}

// restoreIntoNewNode returns a node that loaded declared on an empty store, and then restored a backup of n.
func (n *node) restoreIntoNewNode(declared config) *node {
	var stream bytes.Buffer
	_, err := (&operate.Operator{Store: n.Store, Logger: zap.NewNop()}).Backup(n.Ctx, &stream)
	require.NoError(n, err)
	restored := startNode(n.T, declared)
	operator := &operate.Operator{Store: restored.Store, Logger: zap.NewNop()}
	_, err = operator.Restore(n.Ctx, &stream, n.TempDir(), func(int, int) {})
	require.NoError(n, err)
	restored.mergeEvents()
	return restored
}

func TestRenamesKeepEventsPausesAndDuplicates(t *testing.T) {
	for name, configs := range map[string][]config{
		"one rename":                      {{"b": "a"}},
		"renamed_from is removed":         {{"b": "a"}, {"b": ""}},
		"second rename":                   {{"b": "a"}, {"c": "b"}},
		"second rename from first name":   {{"b": "a"}, {"c": "a"}},
		"undone with renamed_from":        {{"b": "a"}, {"a": "b"}},
		"undone with the previous config": {{"b": "a"}, {"a": ""}},
		"undone and repeated":             {{"b": "a"}, {"a": ""}, {"b": "a"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := startNode(t, config{"a": ""})
			ids := []string{"evt_a"}
			n.requireAccepted("a", ids...)
			n.setPaused("a", true)
			var endpoint string
			for _, declared := range configs {
				n.loadConfig(declared)
				for endpoint = range declared {
					n.requireDuplicates(endpoint, ids...)
					ids = append(ids, ids[len(ids)-1]+endpoint)
					n.requireAccepted(endpoint, ids[len(ids)-1])
				}
			}
			n.Restart()
			n.loadConfig(n.declared)
			n.requireDuplicates(endpoint, ids...)
			n.requireEventCounts(map[string]int{endpoint: len(ids)})
			n.requirePausedDeliveries(endpoint, ids...)
		})
	}
}

func TestRenameAppliesBeforeRegistration(t *testing.T) {
	n := startNode(t, config{"a": ""})
	n.requireAccepted("a", "evt_1")
	n.declare(config{"b": "a"})
	n.requireDuplicates("b", "evt_1")
	n.requireAccepted("b", "evt_2")
	// The reload fails, so the previous config stays.
	n.declare(config{"a": ""})
	n.requireEventCounts(map[string]int{"a": 2})
	n.requireDeliveries("a", "evt_1", "evt_2")
}

func TestRenameKeepsLease(t *testing.T) {
	n := startNode(t, config{"a": ""})
	n.requireAccepted("a", "evt_1", "evt_2")
	leases := n.claim("a")
	n.loadConfig(config{"b": "a"})
	require.Empty(t, n.claim("b"))
	n.Conclude(leases[0], event.Delivered)
	n.requireDeliveries("b", "evt_2")
}

// Intake admits events before registration, which a crash can then prevent.
func TestRenameKeepsEventsOfUnregisteredEndpoint(t *testing.T) {
	n := startNode(t, nil)
	n.declare(config{"a": ""})
	n.requireAccepted("a", "evt_1")
	n.loadConfig(config{"b": "a"})
	n.requireDeliveries("b", "evt_1")
	n.requireDuplicates("b", "evt_1")
}

func TestNewEndpointWithFormerNameSharesNothing(t *testing.T) {
	n := startNode(t, config{"a": ""})
	n.requireAccepted("a", "evt_1")
	n.setPaused("a", true)
	n.loadConfig(config{"b": "a"})
	n.loadConfig(config{"a": "", "b": ""})
	n.requireAccepted("a", "evt_1", "evt_2")
	n.requireAccepted("b", "evt_2", "evt_3")
	n.Restart()
	n.loadConfig(n.declared)
	n.requireEventCounts(map[string]int{"a": 2, "b": 3})
	n.requireDeliveries("a", "evt_1", "evt_2")
	n.requirePausedDeliveries("b", "evt_1", "evt_2", "evt_3")
}

func TestRenameToNameWithEvents(t *testing.T) {
	for name, configs := range map[string][]config{
		"renamed_from stays":      nil,
		"renamed_from is removed": {{"b": ""}},
		"second rename":           {{"c": "b"}},
		"undone":                  {{"a": "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := startNode(t, config{"a": "", "b": ""})
			n.requireAccepted("a", "evt_1")
			n.requireAccepted("b", "evt_2")
			n.requireAccepted("a", "evt_3")
			n.setPaused("a", true)
			n.loadConfig(config{"b": "a"})
			for _, declared := range configs {
				n.loadConfig(declared)
			}
			for endpoint := range n.declared {
				n.requireDuplicates(endpoint, "evt_1", "evt_2", "evt_3")
				n.requireEventCounts(map[string]int{endpoint: 3})
				n.requirePausedDeliveries(endpoint, "evt_1", "evt_2", "evt_3")
				n.loadConfig(n.declared)
				n.requireAccepted(endpoint, "evt_4")
				n.requireDeliveries(endpoint, "evt_4")
			}
		})
	}
}

func TestMergeTakesLeasedPartitionLater(t *testing.T) {
	for name, last := range map[string]config{"one merge": {"b": "a"}, "second merge meanwhile": {"c": "b"}} {
		t.Run(name, func(t *testing.T) {
			n := startNode(t, config{"a": "", "b": "", "c": ""})
			n.requireAccepted("a", "evt_1", "evt_2")
			leases := n.claim("a")
			n.loadConfig(config{"b": "a"})
			require.Empty(t, n.claim("b"))
			n.loadConfig(last)
			n.Conclude(leases[0], event.Delivered)
			n.mergeEvents()
			for endpoint := range last {
				n.requireDeliveries(endpoint, "evt_2")
			}
		})
	}
}

func startRenamedNode(t *testing.T) *node {
	n := startNode(t, config{"a": ""})
	n.requireAccepted("a", "evt_1")
	n.loadConfig(config{"b": "a"})
	n.requireAccepted("b", "evt_2")
	return n
}

func TestRestoreOfRenamedEndpointDropsDuplicates(t *testing.T) {
	for name, declared := range map[string]config{"with renamed_from": {"b": "a"}, "without": {"b": ""}} {
		t.Run(name, func(t *testing.T) {
			n := startRenamedNode(t)
			n.setPaused("b", true)
			n = n.restoreIntoNewNode(declared)
			n.requireDuplicates("b", "evt_1", "evt_2")
			n.requireAccepted("b", "evt_3")

			n = n.restoreIntoNewNode(declared)
			n.requireDuplicates("b", "evt_1", "evt_2", "evt_3")
			n.requireEventCounts(map[string]int{"b": 3})
			n.requirePausedDeliveries("b", "evt_1", "evt_2", "evt_3")
		})
	}
}

func TestRestoreOfBackupFromBeforeRename(t *testing.T) {
	n := startNode(t, config{"a": ""})
	n.requireAccepted("a", "evt_1")
	n.setPaused("a", true)
	n = n.restoreIntoNewNode(config{"b": "a"})
	n.requireDuplicates("b", "evt_1")
	n.requirePausedDeliveries("b", "evt_1")
}

func TestFormerNameIsReusedAfterRestore(t *testing.T) {
	n := startRenamedNode(t).restoreIntoNewNode(config{"b": ""})
	n.loadConfig(config{"a": "", "b": ""})
	n.requireAccepted("a", "evt_1", "evt_3")
	n.requireAccepted("b", "evt_3")
}

func TestRestoreKeepsReusedNameSeparate(t *testing.T) {
	n := startRenamedNode(t)
	n.loadConfig(config{"a": "", "b": ""})
	n.requireAccepted("a", "evt_3")
	n = n.restoreIntoNewNode(n.declared)
	n.requireDuplicates("a", "evt_3")
	n.requireDuplicates("b", "evt_1", "evt_2")
	n.requireAccepted("a", "evt_1", "evt_4")
	n.requireAccepted("b", "evt_3", "evt_4")
}

// The store that restores has the config from before the rename, and gets the present one later.
func TestRestoreUnderFormerNameDropsDuplicatesAfterRename(t *testing.T) {
	for name, last := range map[string]config{"renamed": {"b": "a"}, "undone": {"a": "b"}} {
		t.Run(name, func(t *testing.T) {
			n := startRenamedNode(t).restoreIntoNewNode(config{"a": ""})
			n.requireAccepted("a", "evt_3")
			n.loadConfig(last)
			for endpoint := range last {
				n.requireDuplicates(endpoint, "evt_1", "evt_2", "evt_3")
				n.requireDeliveries(endpoint, "evt_1", "evt_2", "evt_3")
			}
		})
	}
}
