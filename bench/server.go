package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/caddy-postern/postern/internal/testing/harness"
	"github.com/caddy-postern/postern/internal/testing/load"
)

const (
	endpointName = "stripe"
	hookPath     = "/webhooks/" + endpointName
	secret       = "whsec_bench"
	otherPage    = "the other site"
)

// globalOptions send the busy loggers, at their default level, to a file. The
// harness would parse and keep every line, at the load generator's cost.
const globalOptions = `log traffic {
	include postern http
	output file %q {
		roll_disabled
	}
}
postern {
	store %s %q
	%s
}`

// directive declares an endpoint at /webhooks/<name>.
func directive(name string, options ...string) string {
	return fmt.Sprintf(
		"postern /webhooks/%[1]s stripe {\nname %[1]s\nsecret {env.SECRET}\n%s\n}\n",
		name,
		strings.Join(options, "\n"),
	)
}

// queueSite returns the usual endpoint, which queues for the app.
func queueSite(options ...string) string {
	return directive(
		endpointName,
		"to {$APP}",
		"concurrency {$CONCURRENCY}",
		"max_body 25MiB",
		strings.Join(options, "\n"),
	)
}

// A server is one Caddy under test, with a store, a source of events and an app for them.
type server struct {
	*harness.Server
	t *trial
	// site holds the directives for the next start. They may use the variables that launch sets.
	site string
	// posternOptions go in the global postern block.
	posternOptions string
	store          storage
	events         *load.Events
	sender         *load.Sender
	app            *load.App // down until it is told to listen
	// targetApps are those of any further targets, which get every event too.
	targetApps []*load.App
	// otherAddr is Caddy's second site, which has no webhooks.
	otherAddr string

	pid        int
	starts     int
	peakMemory func() int64 // since the last start
	endWatch   context.CancelFunc
}

// newServer returns a server with an empty store. It starts nothing, and ends with the present scope.
func (t *trial) newServer(ctx context.Context, site string) (*server, error) {
	s := &server{t: t, site: site, endWatch: func() {}}
	dir, err := os.MkdirTemp(t.dir, "server-")
	if err != nil {
		return nil, err
	}
	var errs [5]error
	s.Server, errs[0] = harness.New(t.binary, dir)
	s.store, errs[1] = t.newStore(ctx)
	s.events, errs[2] = t.shape.Events()
	s.app, errs[3] = t.newApp(s.events)
	s.otherAddr, errs[4] = harness.FreeAddr()
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	s.sender = s.senderTo(endpointName, secret)
	t.cleanup(func() error {
		s.endWatch()
		s.Kill()
		return nil
	})
	return s, nil
}

func (t *trial) newApp(events *load.Events) (*load.App, error) {
	addr, err := harness.FreeAddr()
	app := load.NewApp(addr, events)
	t.cleanup(app.Close)
	return app, err
}

func (s *server) apps() []*load.App { return append([]*load.App{s.app}, s.targetApps...) }

// senderTo needs no closing: its connections end with the server.
func (s *server) senderTo(endpoint, secret string) *load.Sender {
	return load.NewSender(s.URL("/webhooks/"+endpoint), secret, s.t.connections, s.events)
}

// launch returns once the config is loaded, when the store may still be opening.
// A second call is a restart, and begins new logs.
func (s *server) launch(ctx context.Context) error {
	s.sender.Close()
	s.starts++
	s.t.latest, s.Log = s, new(harness.Log)
	_ = os.Remove(s.trafficLog()) // there is none at first
	s.Env = []string{
		"SECRET=" + secret,
		"APP=" + s.app.Addr,
		fmt.Sprint("CONCURRENCY=", s.t.concurrency),
		fmt.Sprint("START=", s.starts),
	}
	config := s.Caddyfile(
		fmt.Sprintf(globalOptions, s.trafficLog(), s.store.kind, s.store.place, s.posternOptions),
		s.site,
	)
	starting, cancel := context.WithTimeout(ctx, load.WaitTimeout)
	defer cancel()
	err := s.Start(starting, config+fmt.Sprintf("http://%s {\nrespond %q\n}\n", s.otherAddr, otherPage))
	if err != nil {
		return err
	}
	s.watch(ctx, s.PID())
	return nil
}

func (s *server) watch(ctx context.Context, pid int) {
	s.endWatch()
	ctx, s.endWatch = context.WithCancel(ctx)
	s.pid, s.peakMemory = pid, load.WatchMemory(ctx, pid)
}

// start is launch, and then waits for the store to open.
func (s *server) start(ctx context.Context) error {
	if err := s.launch(ctx); err != nil {
		return err
	}
	return waitUntil(ctx, load.WaitTimeout, func() error {
		_, err := s.counts(ctx)
		return err
	})
}

// startWithApp is start with the app up.
func (s *server) startWithApp(ctx context.Context) error {
	if err := s.app.Listen(ctx); err != nil {
		return err
	}
	return s.start(ctx)
}

// end stops the server with the signal of that name.
func (s *server) end(ctx context.Context, signal string) error {
	if signal == "SIGKILL" {
		s.Kill()
		return nil
	}
	return s.Stop(ctx)
}

var endSignals = []string{"SIGKILL", "SIGTERM"}

func (s *server) trafficLog() string {
	return filepath.Join(filepath.Dir(s.ConfigFile()), "traffic.log")
}

// logged counts a text in what Postern has logged since the last start.
func (s *server) logged(text string) int {
	content, _ := os.ReadFile(s.trafficLog()) // no file, no lines
	return bytes.Count(content, []byte(text))
}

// logExcerpt is the start of the server's crash, or else the end of each log.
func (s *server) logExcerpt() string {
	lines := strings.Split(s.Log.String(), "\n")
	crash := slices.IndexFunc(lines, func(line string) bool {
		return strings.HasPrefix(line, "fatal error:") || strings.HasPrefix(line, "panic:")
	})
	if crash >= 0 {
		return strings.Join(lines[crash:min(crash+30, len(lines))], "\n")
	}
	traffic, _ := os.ReadFile(s.trafficLog()) // the failure matters more
	return lastLines(s.Log.String(), 3) + "\n" + lastLines(string(traffic), 8)
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
