package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A notification is what a chat service would get.
type notification struct {
	Kind, State, Endpoint, Target, Text, Content string
	Count                                        int
}

// A chat stands in for the service behind a notify URL.
type chat struct {
	*app
	// option is the global one that names it. The URL's path is a secret.
	option string
}

func startChat(t *testing.T) *chat {
	receiver := startApp(t)
	return &chat{receiver, "notify http://" + receiver.addr + "/" + secretMark}
}

// expect requires the next message to be of this kind and state.
func (c *chat) expect(kind, state string) notification {
	c.t.Helper()
	got := decodeJSON[notification](c.t, string(c.next().body))
	require.Equal(c.t, kind+" "+state, got.Kind+" "+got.State, got.Text)
	return got
}

// expectSilence requires that the nodes have sent nothing more, by sending a test message after their next look.
func (c *chat) expectSilence(s *server) {
	c.t.Helper()
	select {
	case d := <-c.arrivals:
		c.t.Fatalf("a message too many: %s", d.body)
	case <-time.After(2500 * time.Millisecond): // a look finds nothing to say, and so gives no signal
	}
	s.postern("notify", "--test")
	c.expect("test", "resolved")
}

type problem struct {
	Kind, Endpoint, Target, Text string
	Count                        int
}

// problems also works while the store is down, when the command exits with an error.
func (s *server) problems() []problem {
	s.t.Helper()
	output, _ := s.Postern(newTimeoutContext(s.t), "status", "--json")
	return decodeJSON[struct{ Problems []problem }](s.t, output.Stdout).Problems
}

func (s *server) awaitProblem(kind string) {
	s.t.Helper()
	s.expectMetrics(samples{`problems{kind="` + kind + `"}`: 1})
	require.True(s.t, slices.ContainsFunc(s.problems(), func(p problem) bool { return p.Kind == kind }))
	assert.Contains(s.t, s.posternFails("status", "--check").Stdout, "PROBLEM "+kind)
}

func (s *server) awaitNoProblem(kind string) {
	s.t.Helper()
	s.expectMetrics(samples{`problems{kind="` + kind + `"}`: 0})
}
