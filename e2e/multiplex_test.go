package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/quic-go/quic-go/http3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A CDN sends many requests on one connection, whose streams share a flow-control window.
// It does not run in parallel, since 128 MiB over QUIC needs most of two cores to arrive within the timeout.
func TestLargeEventsOnOneConnectionAreAllAccepted(t *testing.T) {
	const eventCount, bodySize = 16, 8 << 20
	app, s := startApp(t), newServer(t)
	directive, http2Client := loopbackTLS(t)
	addr := freeAddr(t)
	require.NoError(
		t,
		s.Start(newTimeoutContext(t), s.config()+block("https://"+addr, directive, endpoint(app.target()))),
	)
	http3Transport := &http3.Transport{TLSClientConfig: http2Client.Transport.(*http.Transport).TLSClientConfig.Clone()}
	t.Cleanup(func() { assert.NoError(t, http3Transport.Close()) })

	for version, client := range map[int]*http.Client{2: http2Client, 3: {Transport: http3Transport}} {
		post := func(id string, size int) string {
			signed := signedRequest(append(newEvent(id).body(), bytes.Repeat([]byte(" "), size)...))
			r, err := http.NewRequestWithContext(
				newTimeoutContext(t),
				http.MethodPost,
				"https://"+addr+hookPath,
				bytes.NewReader(signed.body),
			)
			if err != nil {
				return err.Error()
			}
			r.Header = signed.header
			response, err := client.Do(r)
			if err != nil {
				return err.Error()
			}
			defer response.Body.Close()
			return fmt.Sprint(readAnswer(response).outcome(), " over HTTP/", response.ProtoMajor)
		}
		expected := fmt.Sprint(accepted, " over HTTP/", version)
		require.Equal(t, expected, post(fmt.Sprint("evt_connect", version), 0))
		var senders sync.WaitGroup
		for i := range eventCount {
			senders.Go(func() { assert.Equal(t, expected, post(fmt.Sprintf("evt_%d_%d", version, i), bodySize)) })
		}
		senders.Wait()
		for range eventCount + 1 {
			require.NoError(t, app.next().verify(mainSecret.value()))
		}
	}
}
