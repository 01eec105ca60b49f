package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/caddy-postern/postern/internal/testing/load"
)

// peer is the name of the side that -url points at, which somebody else starts and stops.
const peer = "peer"

// A job is a side that sends events to a server: a warm-up, and then one timed batch.
type job struct {
	site string
	role appRole
	// batch gives the pace and the right answer.
	batch load.Batch
	// start, if set, replaces the usual start of the server and its app. After, if
	// set, follows the timed batch. Neither is on the clock.
	start, after func(context.Context, *server) error
}

// An appRole is the app's part in a job.
type appRole int

const (
	// appIsTimed keeps the clock running until the app has every event.
	appIsTimed appRole = iota
	appIsNotTimed
	appGetsNothing
)

// total is the number of events in a round.
func (o *options) total() int { return o.warmup + o.events }

func (j job) play(ctx context.Context, t *trial, name string) (res result, err error) {
	s, err := t.newServer(ctx, j.site)
	switch {
	case err != nil:
	case name == peer:
		s.app.Addr, s.sender = t.appAddr, load.NewSender(t.peerURL, t.peerSecret(), t.connections, s.events)
		defer s.sender.Close()
		s.watch(ctx, t.peerPID)
		err = s.app.Listen(ctx)
	case j.start != nil:
		err = j.start(ctx, s)
	default:
		err = s.startWithApp(ctx)
	}
	if err == nil && t.warmup > 0 {
		_, err = j.send(ctx, s, 0, t.warmup)
	}
	if err != nil {
		return res, fmt.Errorf("before the timed batch: %w", err)
	}

	_, cpu, err := s.timed(ctx, name, func() (err error) {
		res, err = j.send(ctx, s, t.warmup, t.events)
		return err
	})
	if err == nil && j.after != nil {
		err = j.after(ctx, s)
	}
	if err != nil {
		return res, err
	}
	expected := t.total()
	if j.role == appGetsNothing {
		expected = 0
	}
	res.cpu = cpu / time.Duration(t.events)
	res.memory, err = s.audit(ctx, expected)
	return res, err
}

func (j job) send(ctx context.Context, s *server, first, count int) (result, error) {
	j.batch.First, j.batch.Count = first, count
	started := time.Now()
	latencies, err := s.sender.Send(ctx, j.batch)
	res := resultOf(latencies, time.Since(started))
	if err != nil || j.role != appIsTimed {
		return res, err
	}
	var took time.Duration
	for _, app := range s.apps() {
		err = cmp.Or(err, app.Await(ctx, first+count))
		took = max(took, app.Totals().Latest.Sub(started))
	}
	res.delivered = float64(count*len(s.apps())) / took.Seconds()
	return res, err
}

// audit ends a round, in which each app must have had count events once each. It first leaves
// the server running for long enough that a retry would show, and then stops it.
func (s *server) audit(ctx context.Context, count int) (peakMemory int64, err error) {
	if err := cmp.Or(s.app.Await(ctx, count), load.Sleep(ctx, s.t.settle)); err != nil {
		return 0, err
	}
	peakMemory = s.peakMemory()
	if s.starts > 0 { // a peer is not ours to stop
		s.sender.Close()
		err = s.Stop(ctx)
	}
	for _, app := range s.apps() {
		err = cmp.Or(err, app.Audit(count))
	}
	return peakMemory, err
}
