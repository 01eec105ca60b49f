package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddy-postern/postern/internal/testing/load"
)

const (
	// withheld is the end of each upload, which never comes.
	withheld = 1 << 10
	// Genuine events come at this interval, until so many have come after the last upload stopped writing.
	genuineInterval = 100 * time.Millisecond
	genuineAtRest   = 10
)

// A crowd is many uploads. The server may leave one unread or cut it off,
// so each is counted by how far it got.
type crowd struct {
	addr, signature string
	body            []byte
	turns           chan struct{}

	writing, sent, refused, otherwise atomic.Int64
}

func stalledUploads(ctx context.Context, t *trial) error {
	s, err := t.newServer(ctx, queueSite())
	if err == nil {
		err = s.app.Listen(ctx)
	}
	provider := load.NewProvider()
	// In turn, each gets to send nearly all of its body. At once, they compete for room.
	for _, atOnce := range []int{1, t.uploads} {
		if err == nil {
			err = s.start(ctx)
		}
		if err != nil {
			return err
		}
		err = cmp.Or(s.stallUploads(ctx, provider, atOnce), provider.Finish(ctx, s.sender, s.app))
		s.Kill()
	}
	return err
}

// stallUploads lets atOnce of the uploads write at a time. All stay open until it returns.
func (s *server) stallUploads(ctx context.Context, provider *load.Provider, atOnce int) error {
	t := s.t
	var uploads sync.WaitGroup
	defer uploads.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	body := bytes.Repeat([]byte(" "), t.uploadMiB*mib)
	stalled := &crowd{
		addr:      s.Addr,
		body:      body,
		signature: load.Sign(body, "whsec_guessed", time.Now()),
		turns:     make(chan struct{}, atOnce),
	}
	stalled.writing.Store(int64(t.uploads))
	for range t.uploads {
		uploads.Go(func() { stalled.upload(ctx) })
	}

	var accepted int
	var slowest time.Duration
	for atRest := 0; atRest < genuineAtRest; accepted++ {
		if stalled.writing.Load() == 0 {
			atRest++
		}
		if err := load.Sleep(ctx, genuineInterval); err != nil {
			return err
		}
		started := time.Now()
		if err := provider.SendOne(ctx, s.sender).Acknowledged(); err != nil {
			return fmt.Errorf("a genuine event, after %d were accepted: %w", accepted, err)
		}
		slowest = max(slowest, time.Since(started))
	}
	t.check(stalled.sent.Load() > 0 && stalled.otherwise.Load() == 0,
		"%d uploads of %d MiB, %d writing at a time: %d sent all but %d bytes, %d got 503 or 408, %d failed otherwise",
		t.uploads, t.uploadMiB, atOnce, stalled.sent.Load(), withheld, stalled.refused.Load(), stalled.otherwise.Load())
	t.note(
		"genuine events accepted meanwhile: all %d; the slowest answer took %s",
		accepted,
		slowest.Round(time.Millisecond),
	)
	t.checkMemory("with the uploads open", s.peakMemory(), faultMemory)
	return nil
}

// upload holds its connection open until ctx ends.
func (c *crowd) upload(ctx context.Context) {
	c.turns <- struct{}{}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.addr)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		head := fmt.Appendf(
			nil,
			"POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nStripe-Signature: %s\r\nContent-Length: %d\r\n\r\n",
			hookPath,
			c.addr,
			c.signature,
			len(c.body),
		)
		if _, err := (&net.Buffers{head, c.body[:len(c.body)-withheld]}).WriteTo(conn); err == nil {
			c.sent.Add(1)
		}
	}
	c.writing.Add(-1)
	<-c.turns
	if err != nil {
		c.otherwise.Add(1)
		return
	}

	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusServiceUnavailable || resp.StatusCode == http.StatusRequestTimeout {
		c.refused.Add(1)
	} else {
		c.otherwise.Add(1)
	}
}
