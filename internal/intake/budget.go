package intake

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// bodyBudget bounds the memory that requests can make the process hold.
// The garbage collector lets the process grow to about twice that.
var bodyBudget = newBudget(24<<20, 16<<20)

// smallAllocation is the largest allocation that may use the half of the shared pool that is reserved for usual events.
const smallAllocation = 256 << 10

// A stage is a step of a request that needs memory. A request passes the stages
// in this order, so two requests never wait for each other's overflow pool.
type stage int

const (
	loadStage     stage = iota // reading a spooled body back
	inflateStage               // undoing gzip
	evaluateStage              // evaluating an expression
	stageCount
)

// A budget has one shared pool, for which no request waits, and an overflow pool for each stage.
// Only a request whose body is complete can use an overflow pool, so stalled uploads cannot starve it.
type budget struct {
	sharedLimit  int64
	sharedUsed   atomic.Int64
	overflowSize int64
	overflow     [stageCount]*semaphore.Weighted
}

func newBudget(sharedLimit, overflowSize int64) *budget {
	b := &budget{sharedLimit: sharedLimit, overflowSize: overflowSize}
	for i := range b.overflow {
		b.overflow[i] = semaphore.NewWeighted(overflowSize)
	}
	return b
}

// A reservation is one request's share of a budget. It is not safe for concurrent use.
type reservation struct {
	budget   *budget
	shared   int64
	overflow [stageCount]int64
}

// tryReserve takes size bytes from the shared pool, and reports whether they were free.
func (r *reservation) tryReserve(size int64) bool {
	limit := r.budget.sharedLimit
	if r.shared+size <= smallAllocation {
		limit *= 2
	}
	if r.budget.sharedUsed.Add(size) > limit {
		r.budget.sharedUsed.Add(-size)
		return false
	}
	r.shared += size
	return true
}

// reserve takes size bytes from the shared pool, or else waits until ctx ends for the
// stage's overflow pool. A size larger than that pool takes all of it.
func (r *reservation) reserve(ctx context.Context, at stage, size int64) error {
	if r.tryReserve(size) {
		return nil
	}
	size = min(size, r.budget.overflowSize)
	if err := r.budget.overflow[at].Acquire(ctx, size); err != nil {
		return refusal(busy, "no memory became free for this request, because too many large ones are open")
	}
	r.overflow[at] = size
	return nil
}

// release returns everything that the reservation holds.
func (r *reservation) release() {
	r.budget.sharedUsed.Add(-r.shared)
	for at, size := range r.overflow {
		if size > 0 {
			r.budget.overflow[at].Release(size)
		}
	}
	*r = reservation{budget: r.budget}
}

// reserveForExpression implements when.Request.Reserve. It has no timeout, so that load never changes
// how an event is routed. The wait is short, because an evaluation does no I/O and has a cost limit.
func (b *budget) reserveForExpression(size int64) (release func()) {
	held := &reservation{budget: b}
	_ = held.reserve(context.Background(), evaluateStage, size) // fails only when the context ends
	return held.release
}
