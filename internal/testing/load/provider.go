package load

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"
)

// retryDelay keeps a provider from spinning on a server that is down.
const retryDelay = 50 * time.Millisecond

// A Provider sends events as a real one does: again until each is acknowledged, and
// never after that, so a resend cannot hide a loss. It is safe for concurrent use.
type Provider struct {
	answered chan struct{}

	mu    sync.Mutex
	next  int   // the first serial number that has never been sent
	again []int // those that were sent and not acknowledged
	tally Tally
}

// A Tally counts the requests that a provider has made.
type Tally struct {
	Acknowledged, Unanswered int
	// Refusals are counted by [Answer.Outcome].
	Refusals map[string]int
	Slowest  time.Duration
}

// NewProvider returns one that begins at serial number zero.
func NewProvider() *Provider {
	return &Provider{answered: make(chan struct{}, 1), tally: Tally{Refusals: map[string]int{}}}
}

// Tally returns the counts so far.
func (p *Provider) Tally() Tally {
	p.mu.Lock()
	defer p.mu.Unlock()
	tally := p.tally
	tally.Refusals = maps.Clone(tally.Refusals)
	return tally
}

// SendOne sends an event that is still unacknowledged, or else a new one.
func (p *Provider) SendOne(ctx context.Context, sender *Sender) Answer {
	p.mu.Lock()
	serial := p.next
	if last := len(p.again) - 1; last >= 0 {
		serial, p.again = p.again[last], p.again[:last]
	} else {
		p.next++
	}
	p.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, WaitTimeout)
	defer cancel()
	answer := sender.Post(ctx, serial)

	p.mu.Lock()
	defer p.mu.Unlock()
	defer signal(p.answered)
	p.tally.Slowest = max(p.tally.Slowest, answer.Took)
	switch {
	case answer.Acknowledged() == nil:
		p.tally.Acknowledged++
		return answer
	case answer.Err != nil:
		p.tally.Unanswered++
	default:
		p.tally.Refusals[answer.Outcome()]++
	}
	p.again = append(p.again, serial)
	return answer
}

// Flood sends on every connection of each sender, through any failure, until stop is
// called. That cuts off the requests under way, which leaves their events unacknowledged.
func (p *Provider) Flood(ctx context.Context, senders ...*Sender) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var connections sync.WaitGroup
	for _, sender := range senders {
		for range sender.transport.MaxConnsPerHost {
			connections.Go(func() {
				for ctx.Err() == nil {
					if p.SendOne(ctx, sender).Acknowledged() != nil {
						_ = Sleep(ctx, retryDelay) // the loop ends
					}
				}
			})
		}
	}
	return func() {
		cancel()
		connections.Wait()
	}
}

// Await waits during a flood until the tally is as wanted. It serves one caller at a time.
func (p *Provider) Await(ctx context.Context, wanted func(Tally) bool) error {
	err := await(ctx, p.answered, func() (int, bool) {
		tally := p.Tally()
		return tally.Acknowledged, wanted(tally)
	})
	if err != nil {
		return fmt.Errorf("waiting for answers: %w; so far: %+v", err, p.Tally())
	}
	return nil
}

// AwaitMore waits during a flood for that many acknowledgements from now.
func (p *Provider) AwaitMore(ctx context.Context, count int) error {
	count += p.Tally().Acknowledged
	return p.Await(ctx, func(tally Tally) bool { return tally.Acknowledged >= count })
}

// Finish resends what is unacknowledged, and waits until the app has every event.
// Nothing else may be sending.
func (p *Provider) Finish(ctx context.Context, sender *Sender, app *App) error {
	for len(p.again) > 0 {
		if err := p.SendOne(ctx, sender).Acknowledged(); err != nil {
			return fmt.Errorf("resending an event: %w", err)
		}
	}
	return app.Await(ctx, p.next)
}
