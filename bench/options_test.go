package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOptionsAcceptALoopbackPeer(t *testing.T) {
	t.Setenv("PEER_SECRET", "whsec_peer\n")
	for _, url := range []string{"http://localhost:8080/hook", "http://127.0.0.2/", "https://[::1]:8443"} {
		trials, err := plan(
			[]string{"-dir=.", "-url", url, "-app=localhost:3000", "-secret-env=PEER_SECRET"},
			io.Discard,
		)
		require.NoError(t, err, url)
		assert.Equal(t, "whsec_peer", trials[0].peerSecret())
	}
}

// Parsing opens no connection, so these hosts are only ever text.
func TestOptionsRefuseMistakes(t *testing.T) {
	t.Setenv("PEER_SECRET", "whsec_peer")
	t.Setenv("NO_SECRET", "")
	const peer = "-app=localhost:3000 -secret-env=PEER_SECRET -url="
	for args, expected := range map[string]string{
		peer + "http://192.0.2.1/":                       "not loopback",
		peer + "http://localhost.invalid/":               "not loopback",
		peer + "http://localhost@host.invalid/":          "not loopback",
		peer + "localhost:8080":                          "must start with http",
		peer + "http://localhost/ -profile=p":            "cannot go with -url",
		"-url=http://localhost/":                         "needs -app",
		peer + "http://localhost/ -app=:3000":            "not loopback",
		peer + "http://localhost/ -secret-env=NO_SECRET": "empty or unset",
		peer + "http://localhost/ inline":                "inline cannot go with -url",
		"-pid=1":                                         "need -url",
		"-events=9":                                      "-events: it must be",
		"kill -trials=0":                                 "-trials: it must be",
		"-disk=100 all":                                  "-disk: it must be",
		"-store=sqlite":                                  "-store must be",
		"-stored=10":                                     "-stored: it must be",
		"-timeout=0":                                     "above zero",
		"kill kil":                                       `no run is named "kil"`,
	} {
		t.Run(args, func(t *testing.T) {
			_, err := plan(strings.Fields("-dir=. "+args), io.Discard)
			assert.ErrorContains(t, err, expected)
		})
	}
}

func TestYourFlagsWinOverAScenariosOwnExceptForItsStore(t *testing.T) {
	trials, err := plan(strings.Fields("-dir=. retention -events=50 deliver-30k -store=postgres"), io.Discard)
	require.NoError(t, err)
	require.Len(t, trials, 2)
	assert.Equal(t, []int{50, 50, 30 << 10}, []int{trials[0].events, trials[1].events, trials[1].shape.Size})
	assert.Equal(t, []string{badgerKind, postgresKind}, []string{trials[0].storeKind, trials[1].storeKind})

	_, err = plan([]string{"-dir=.", "all"}, io.Discard)
	assert.NoError(t, err, "every scenario's own flags are valid")
}
