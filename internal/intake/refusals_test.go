package intake

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/verifier"
)

func TestAFloodStaysWithinItsBoundsAndPushesOutOnlyItself(t *testing.T) {
	var refusals Refusals
	refuse := func(from string, size int) {
		x := &exchange{Intake: &Intake{Endpoint: &endpoint.Endpoint{}}, Call: Call{ClientIP: netip.MustParseAddr(from)}}
		x.report.Refusal = &verifier.Refusal{Reason: verifier.SignatureMismatch}
		refusals.add(x, &request{message: event.Message{Body: make([]byte, size)}}, true)
	}
	const provider = "192.0.2.1"
	for range 20 {
		refuse(provider, 3000)
	}
	for i := range 5000 {
		refuse(fmt.Sprint("198.51.100.", i%4), []int{10, 10, 100_000}[i%3])
		require.LessOrEqual(t, refusals.bytes, maxRefusalBytes)
	}
	refuse("198.51.100.9", maxKeptBody+1)

	all := refusals.List(func(*Refused) bool { return true })
	assert.LessOrEqual(t, len(all), maxRefusals)
	assert.Len(t, all, refusals.count)
	assert.Len(t, refusals.List(func(r *Refused) bool { return r.ClientIP.String() == provider }), 20)
	assert.Len(t, refusals.List(func(r *Refused) bool { return !r.Retryable }), 1)
}

func TestFloodAtOneEndpointEvictsOnlyItsOwnRefusals(t *testing.T) {
	const quietCount, floodCount = 300, 5000
	// Both from the provider's own address, as behind a proxy, and from addresses that each weigh less than it.
	for _, addressCount := range []int{1, floodCount} {
		var refusals Refusals
		provider := netip.MustParseAddr("2001:db8::1")
		for range quietCount {
			refusals.insert(&Refused{Endpoint: "quiet", ClientIP: provider, size: 3000})
		}
		for i := range floodCount {
			address := netip.MustParseAddr(fmt.Sprintf("2001:db8::%x", 1+i%addressCount))
			refusals.insert(&Refused{Endpoint: "flooded", ClientIP: address, size: 600})
		}

		assert.Len(t, refusals.List(func(r *Refused) bool { return r.Endpoint == "quiet" }), quietCount)
		assert.Equal(t, map[string]int{"flooded": quietCount + floodCount - maxRefusals}, refusals.CountDropped())
	}
}
