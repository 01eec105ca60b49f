package iplist

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/verifier"
)

var bundled, fetched = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("198.51.100.7")

// setup returns a function that opens the list, whose server gives each of answers in turn.
func setup(t *testing.T, answers <-chan string) (open func() *List, file string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		answer := <-answers
		if answer == "" {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = io.WriteString(w, answer)
	}))
	t.Cleanup(server.Close)
	file = filepath.Join(t.TempDir(), "lists", "provider.json")
	return func() *List {
		list, err := New(
			&verifier.Addresses{URL: server.URL, Member: "hooks", Bundled: []string{bundled.String()}},
			file,
			zap.NewNop(),
		)
		require.NoError(t, err)
		return list
	}, file
}

const goodAnswer = `{"other": true, "hooks": ["198.51.100.0/24", "2001:db8::1"]}`

func TestOnlyASoundListReplacesTheLast(t *testing.T) {
	answers := make(chan string, 1)
	open, file := setup(t, answers)
	list := open()
	assert.True(t, list.Contains(bundled))
	assert.NoDirExists(t, filepath.Dir(file), "caddy validate must create nothing")

	answers <- goodAnswer
	require.NoError(t, list.Refresh(t.Context()))
	for _, bad := range []string{"", "<html>", "{}", `{"hooks":[]}`, `{"hooks":["192.0.2.1","oops"]}`, `{"hooks":["0.0.0.0/0"]}`} {
		answers <- bad
		require.Error(t, list.Refresh(t.Context()), bad)
	}
	for _, list := range []*List{list, open()} {
		assert.True(t, list.Contains(fetched))
		assert.False(t, list.Contains(bundled))
	}

	require.NoError(t, os.WriteFile(file, []byte("[]"), 0o600))
	assert.True(t, open().Contains(bundled))
}

func TestAFirstStartRefreshesAtOnce(t *testing.T) {
	answers := make(chan string)
	open, _ := setup(t, answers)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	list := open()
	go func() {
		defer close(done)
		list.Run(ctx)
	}()
	answers <- "" // taken only once the request has come
	cancel()
	<-done
	assert.True(t, list.Contains(bundled))
}

func TestBundledListsAreSound(t *testing.T) {
	for _, name := range []string{"stripe", "github"} {
		provider, err := verifier.Lookup(name)
		require.NoError(t, err)
		_, err = parse(provider.Addresses.Bundled)
		require.NoError(t, err)
	}
}
