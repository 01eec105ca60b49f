package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/caddy-postern/postern/internal/testing/pgtest"
)

// The sides that show what one feature costs.
var (
	oneTarget    = side{"one-target", job{site: queueSite(), after: reportStorage}.play}
	threeTargets = side{"three-targets", job{start: startWithThreeTargets, after: reportStorage}.play}
	// Every event matches, but only its parsed body shows that.
	filtering  = side{"when", job{site: queueSite("when `body.data.object.amount_due >= 1000`")}.play}
	encrypting = side{"encrypt", job{site: queueSite(), start: startEncrypting, after: expectNoPlainBodies}.play}
	plain      = side{"plain", queue.play}
)

func startWithThreeTargets(ctx context.Context, s *server) error {
	var blocks []string
	for _, name := range []string{"billing", "analytics"} {
		app, err := s.t.newApp(s.events)
		if err := cmp.Or(err, app.Listen(ctx)); err != nil {
			return err
		}
		s.targetApps = append(s.targetApps, app)
		blocks = append(blocks, fmt.Sprintf("target %s {\nto %s\n}", name, app.Addr))
	}
	s.site = queueSite(blocks...)
	return s.startWithApp(ctx)
}

// reportStorage shows whether a body is stored once for all of its targets.
func reportStorage(ctx context.Context, s *server) error {
	total := s.t.total()
	if s.store.kind == postgresKind {
		size, err := pgtest.TableBytes(ctx, s.store.place)
		s.t.note("stored for each event: %d bytes, with indexes and dead rows", size/int64(total))
		return err
	}
	bodies, err := s.store.plainBodies()
	// A segment that is being compacted has some of its bodies in two places for a moment.
	s.t.check(bodies >= total && bodies < 2*total, "stored for each event: %d bytes, with %.2f copies of its body",
		s.store.segmentBytes()/int64(total), float64(bodies)/float64(total))
	return err
}

func startEncrypting(ctx context.Context, s *server) error {
	s.posternOptions = "encrypt " + strings.Repeat("5e", 32)
	return s.startWithApp(ctx)
}

// expectNoPlainBodies keeps a server that does not encrypt from being timed as one that does.
func expectNoPlainBodies(_ context.Context, s *server) error {
	if s.store.kind != badgerKind {
		return nil
	}
	bodies, err := s.store.plainBodies()
	if bodies > 0 {
		return fmt.Errorf("%d bodies can be read in the store's files", bodies)
	}
	return err
}
