package scheduler

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEntriesComeOldestFirstAcrossChunks(t *testing.T) {
	var heap minHeap
	for _, count := range []int{3*entriesPerChunk + 1, 5, 4 * entriesPerChunk} {
		for _, seq := range rand.New(rand.NewPCG(1, 2)).Perm(count) {
			heap.add(heapEntry{priority: uint64(seq)})
		}
		for seq := range uint64(count) {
			require.Equal(t, seq, heap.removeMin().priority)
		}
		assert.Zero(t, heap.Len())
		assert.LessOrEqual(t, len(heap.chunks), 2)
	}
}
