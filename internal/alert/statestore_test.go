package alert

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded"
	"github.com/caddy-postern/postern/internal/store/storetest"
)

func openStore(t *testing.T) store.KeyValue {
	options := embedded.Options{Dir: t.TempDir(), Logger: zap.NewNop()}
	return storetest.NewFixture(t, func() store.Backend { return embedded.New(options) }).Store
}

func TestOnlyOneOfTwoNodesClaimsAMessage(t *testing.T) {
	const destinationID = "chat"
	problem := Problem{Kind: DeadEvents, Endpoint: "shop", Target: "billing", Count: 1}
	for name, isAlreadyOpen := range map[string]bool{"new entry": false, "existing entry": true} {
		t.Run(name, func(t *testing.T) {
			values, now := openStore(t), time.Now()
			mustUpdate := func(change func(state)) state {
				updated, err := updateStoredState(t.Context(), values, change)
				require.NoError(t, err)
				return updated
			}
			claimedByNode := map[string][]string{}
			reportAndClaim := func(s state, nodeID string) {
				s.recordReport(nodeID, problem, now)
				claimedByNode[nodeID] = s.claimMessages(nodeID, destinationID, 0, now)
			}
			if isAlreadyOpen {
				mustUpdate(func(s state) { s.recordReport("a", problem, now) })
			}

			// Node b makes its whole update between node a's first read and write.
			callCount := 0
			mustUpdate(func(s state) {
				callCount++
				reportAndClaim(s, "a")
				if callCount == 1 {
					require.Len(t, claimedByNode["a"], 1)
					mustUpdate(func(s state) { reportAndClaim(s, "b") })
				}
			})

			assert.Equal(t, 2, callCount)
			assert.Equal(t, map[string][]string{"a": nil, "b": {problem.Key()}}, claimedByNode)
			stored := mustUpdate(func(state) {})
			assert.Equal(t, "b", stored[problem.Key()].Claims[destinationID].NodeID)

			// Node a takes over if node b never records a result.
			now = now.Add(claimTTL)
			mustUpdate(func(s state) { reportAndClaim(s, "a") })
			assert.Equal(t, []string{problem.Key()}, claimedByNode["a"])
		})
	}
}

func TestStoredEntryKeepsItsJSON(t *testing.T) {
	const encoded = `{"Problem":{"kind":"app_failing","endpoint":"shop","target":"billing","count":2,` +
		`"since":"2026-01-01T00:00:00Z","text":"t","reason":"r","command":"c","event_state":"pending"},` +
		`"Reporters":{"a":"2026-01-01T00:01:00Z"},"Resolved":"2026-01-01T00:02:00Z",` +
		`"Told":{"chat":"2026-01-01T00:03:00Z"},"Claims":{"chat":{"Node":"a","At":"2026-01-01T00:04:00Z"}}}`
	const key = "app_down shop billing"
	stored := map[string][]byte{store.AlertPrefix + key: []byte(encoded)}

	decoded := decodeEntries(stored)

	require.Contains(t, decoded, key)
	assert.Equal(t, key, decoded[key].Problem.Key())
	assert.Equal(t, stored, decoded.encodeEntries())
}
