package load

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
)

var bodyBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// An App stands in for the user's: it reads each event, records it and answers
// 200 at once, so that the server in front of it is what gets measured.
// Set its fields before Listen.
type App struct {
	Ledger
	Addr string
	// Exact counts a body as a stray unless every byte is right. That costs too much for a benchmark.
	Exact bool
	// Work, if set, is called for each event and returns the status to answer with.
	// Only an event that gets 200 is recorded. Calls run concurrently.
	Work func(serial int, r *http.Request) int

	events *Events
	server http.Server
}

// NewApp returns an app that is down: it has an address, but refuses connections.
func NewApp(addr string, events *Events) *App {
	return &App{Ledger: Ledger{reached: make(chan struct{}, 1)}, Addr: addr, events: events}
}

// Listen brings the app up.
func (a *App) Listen(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", a.Addr)
	if err != nil {
		return fmt.Errorf("starting the app: %w", err)
	}
	a.server.Handler = a
	// A listener that fails shows as events that never arrive.
	go func() { _ = a.server.Serve(listener) }()
	return nil
}

// Close drops the listener and every connection, for good.
func (a *App) Close() error { return a.server.Close() }

func (a *App) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body := bodyBuffers.Get().(*bytes.Buffer)
	defer bodyBuffers.Put(body)
	body.Reset()
	if _, err := body.ReadFrom(r.Body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	serial, known := a.events.serial(body.Bytes())
	known = known && (!a.Exact || bytes.Equal(body.Bytes(), a.events.Body(serial)))
	if known && a.Work != nil {
		if status := a.Work(serial, r); status != http.StatusOK {
			w.WriteHeader(status)
			return
		}
	}
	a.record(serial, known)
}
