package scheduler

import (
	"container/heap"
	"slices"
)

// A heapEntry refers to a partition. It may be out of date, and is then dropped when it reaches the top.
type heapEntry struct {
	// priority is the Seq of the partition's head, or its due time.
	priority uint64
	key      uint64
}

// entriesPerChunk spares a large backlog the copy that would double its memory.
const entriesPerChunk = 1 << 12

// A minHeap has the entry with the lowest priority on top.
type minHeap struct {
	length int
	chunks [][]heapEntry
}

func (h *minHeap) at(i int) *heapEntry { return &h.chunks[i/entriesPerChunk][i%entriesPerChunk] }
func (h *minHeap) Len() int            { return h.length }
func (h *minHeap) Less(i, j int) bool  { return h.at(i).priority < h.at(j).priority }
func (h *minHeap) Swap(i, j int)       { *h.at(i), *h.at(j) = *h.at(j), *h.at(i) }

// Push and Pop only complete heap.Interface; add and removeMin spare its allocations.
func (h *minHeap) Push(any) { panic("use add") }
func (h *minHeap) Pop() any { panic("use removeMin") }

func (h *minHeap) add(entry heapEntry) {
	chunk := h.length / entriesPerChunk
	if chunk == len(h.chunks) {
		// The first chunk starts empty, since most heaps stay small.
		h.chunks = append(h.chunks, make([]heapEntry, 0, min(h.length, entriesPerChunk)))
	}
	h.chunks[chunk] = append(h.chunks[chunk][:h.length%entriesPerChunk], entry)
	h.length++
	heap.Fix(h, h.length-1)
}

func (h *minHeap) removeMin() heapEntry {
	top := *h.at(0)
	h.length--
	*h.at(0) = *h.at(h.length)
	if h.length > 0 {
		heap.Fix(h, 0)
	}
	// A draining backlog gives its memory back.
	if needed := h.length/entriesPerChunk + 2; len(h.chunks) > needed {
		h.chunks = slices.Delete(h.chunks, needed, len(h.chunks))
	}
	return top
}

// all yields the entries in no order.
func (h *minHeap) all(yield func(heapEntry) bool) {
	for i := range h.length {
		if !yield(*h.at(i)) {
			return
		}
	}
}
