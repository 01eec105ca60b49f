package load

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// A Ledger records which events an app has taken. It is safe for concurrent use.
type Ledger struct {
	reached chan struct{}

	mu       sync.Mutex
	receipts []Receipt // by serial number
	totals   Totals
	awaited  int
}

// A Receipt says how often the app took one event, and when it first did.
type Receipt struct {
	Count int
	First time.Time
}

// Totals sum a ledger up. Strays are requests that held none of the app's events.
type Totals struct {
	Distinct, Repeats, Strays int
	// Latest is when Distinct last grew.
	Latest time.Time
}

func (l *Ledger) record(serial int, known bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !known {
		l.totals.Strays++
		return
	}
	l.receipts = append(l.receipts, make([]Receipt, max(0, serial+1-len(l.receipts)))...)
	receipt := &l.receipts[serial]
	receipt.Count++
	if receipt.Count > 1 {
		l.totals.Repeats++
		return
	}
	receipt.First = time.Now()
	l.totals.Latest = receipt.First
	// Waking the waiter for every event would take CPU time from the server.
	l.totals.Distinct++
	if l.totals.Distinct == l.awaited {
		signal(l.reached)
	}
}

// Totals returns the sums so far.
func (l *Ledger) Totals() Totals {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.totals
}

// Receipts returns those of the events numbered below count.
func (l *Ledger) Receipts(count int) []Receipt {
	l.mu.Lock()
	defer l.mu.Unlock()
	receipts := make([]Receipt, count)
	copy(receipts, l.receipts)
	return receipts
}

// Await waits until the app has taken count different events. It serves one caller at a time.
func (l *Ledger) Await(ctx context.Context, count int) error {
	err := await(ctx, l.reached, func() (int, bool) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.awaited = count
		return l.totals.Distinct, l.totals.Distinct >= count
	})
	if err != nil {
		return fmt.Errorf("only %d of %d events reached the app: %w", l.Totals().Distinct, count, err)
	}
	return nil
}

// Audit returns an error unless the app took the first count events exactly once each, and nothing else.
func (l *Ledger) Audit(count int) error {
	missing := len(slices.DeleteFunc(l.Receipts(count), func(r Receipt) bool { return r.Count > 0 }))
	totals := l.Totals()
	if others := totals.Strays + totals.Distinct - (count - missing); missing+totals.Repeats+others > 0 {
		return fmt.Errorf(
			"not exactly once: of %d events, %d missing and %d repeated, with %d other requests",
			count,
			missing,
			totals.Repeats,
			others,
		)
	}
	return nil
}
