package e2e

import (
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// startFailingLink returns another URL for a database. A connection to it goes silent,
// without closing, once the node has sent limit bytes, and that closes stalled.
func startFailingLink(t *testing.T, database string, limit int64) (url string, stalled <-chan struct{}) {
	t.Helper()
	target := parseURL(t, database)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", freeAddr(t))
	require.NoError(t, err)
	silent := make(chan struct{})
	stall := sync.OnceFunc(func() { close(silent) })
	upstream := target.Host
	var work sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		work.Wait()
	})
	relay := func(node net.Conn) {
		defer func() { _ = node.Close() }()
		server, err := new(net.Dialer).DialContext(t.Context(), "tcp", upstream)
		if err != nil {
			return
		}
		defer func() { _ = server.Close() }()
		work.Go(func() { _, _ = io.Copy(node, server) })
		work.Go(func() {
			if _, err := io.CopyN(server, node, limit); err == nil {
				stall()
			}
		})
		<-t.Context().Done()
	}
	work.Go(func() {
		for node, err := listener.Accept(); err == nil; node, err = listener.Accept() {
			work.Go(func() { relay(node) })
		}
	})
	target.Host = listener.Addr().String()
	return target.String(), silent
}

func TestPostgresNodeLostWhileSendingABatchHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	eachConnection(t, func(t *testing.T, database string) {
		const limit = 1 << 20
		site := endpoint(startApp(t).target(), "delay 1h")
		link, stalled := startFailingLink(t, database, limit)
		lost, healthy := startNodes(t, link, 1, site)[0], startNodes(t, database, 1, site)[0]
		big := newEvent("evt_big")
		big.description = strings.Repeat("x", 2*limit)
		unanswered := lost.sendAsync(big.request())
		select {
		case <-stalled:
		case <-newTimeoutContext(t).Done():
			require.FailNow(t, "the body never reached the link")
		}
		// The link keeps the database from hearing of this.
		lost.Kill()
		<-unanswered

		healthy.accept(big, newEvent("evt_other").forCustomer("cus_other"))
		healthy.logged(match{"msg": "ended the transaction of a node that has stalled"})
	})
}
