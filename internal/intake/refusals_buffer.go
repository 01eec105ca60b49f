package intake

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
)

// Refusals holds the latest refused requests in memory. When it is full, it evicts the oldest of the heaviest sender
// at the heaviest endpoint. So each endpoint can always use an equal share, as can each sender within that share.
type Refusals struct {
	mu        sync.Mutex
	endpoints map[string]*endpointShare
	// droppedCounts holds the number of evictions since the process started, by endpoint.
	droppedCounts map[string]int
	count, bytes  int
}

// A sender's requests that cannot be checked again count apart, since any scanner makes those.
type sender struct {
	address netip.Addr
	whole   bool
}

// An endpointShare holds one endpoint's refusals. It is never empty.
type endpointShare struct {
	senders map[sender]*senderShare
	weight  int
}

// A senderShare holds one sender's refusals at one endpoint, oldest first. It is never empty.
type senderShare struct {
	refused []*Refused
	weight  int
}

func (r *Refused) sender() sender { return sender{r.ClientIP, r.request != nil} }

// weight adds the count and the bytes, each in proportion to its bound.
func (r *Refused) weight() int { return r.size + maxRefusalBytes/maxRefusals }

func (l *Refusals) insert(refused *Refused) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.endpoints == nil {
		l.endpoints = map[string]*endpointShare{}
		l.droppedCounts = map[string]int{}
	}
	share := l.endpoints[refused.Endpoint]
	if share == nil {
		share = &endpointShare{senders: map[sender]*senderShare{}}
		l.endpoints[refused.Endpoint] = share
	}
	queue := share.senders[refused.sender()]
	if queue == nil {
		queue = new(senderShare)
		share.senders[refused.sender()] = queue
	}
	queue.refused = append(queue.refused, refused)
	queue.weight += refused.weight()
	share.weight += refused.weight()
	l.count++
	l.bytes += refused.size
	for l.count > maxRefusals || l.bytes > maxRefusalBytes {
		l.evictLocked()
	}
}

func (l *Refusals) evictLocked() {
	share := new(endpointShare)
	for _, candidate := range l.endpoints {
		if candidate.weight > share.weight {
			share = candidate
		}
	}
	queue := new(senderShare)
	for _, candidate := range share.senders {
		if candidate.weight > queue.weight {
			queue = candidate
		}
	}
	oldest := queue.refused[0]
	l.removeLocked(oldest)
	l.droppedCounts[oldest.Endpoint]++
}

// removeLocked does nothing if refused is already gone.
func (l *Refusals) removeLocked(refused *Refused) {
	share := l.endpoints[refused.Endpoint]
	if share == nil {
		return
	}
	queue := share.senders[refused.sender()]
	if queue == nil {
		return
	}
	switch index := slices.Index(queue.refused, refused); index {
	case -1:
		return
	case 0:
		queue.refused[0] = nil
		queue.refused = queue.refused[1:]
	default:
		queue.refused = slices.Delete(queue.refused, index, index+1)
	}
	queue.weight -= refused.weight()
	share.weight -= refused.weight()
	l.count--
	l.bytes -= refused.size
	if len(queue.refused) == 0 {
		delete(share.senders, refused.sender())
	}
	if len(share.senders) == 0 {
		delete(l.endpoints, refused.Endpoint)
	}
}

// List returns the refusals for which matches is true, newest first.
func (l *Refusals) List(matches func(*Refused) bool) (all []*Refused) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, share := range l.endpoints {
		for _, queue := range share.senders {
			all = append(all, queue.refused...)
		}
	}
	all = slices.DeleteFunc(all, func(refused *Refused) bool { return !matches(refused) })
	slices.SortFunc(all, func(a, b *Refused) int { return b.Time.Compare(a.Time) })
	return all
}

// CountDropped returns the number of refusals evicted since the process started, by endpoint.
func (l *Refusals) CountDropped() map[string]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.droppedCounts)
}
