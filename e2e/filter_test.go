package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEventsKeepsOnlyTheListedTypes(t *testing.T) {
	t.Parallel()
	s, app := startQueue(t, "events charge.succeeded invoice.*")
	exact, wildcard := newEvent("evt_exact"), newEvent("evt_wildcard").ofType("invoice.paid")

	s.expect(filtered, newEvent("evt_other").ofType("charge.failed").request())
	s.expect(filtered, newEvent("evt_lookalike").ofType("invoiceitem.created").request())
	s.accept(exact, wildcard)

	app.expect(exact)
	app.expect(wildcard)
}

func TestLivemodeKeepsOnlyOneMode(t *testing.T) {
	t.Parallel()
	for option, livemode := range map[string]bool{"livemode true": true, "livemode false": false} {
		t.Run(option, func(t *testing.T) {
			t.Parallel()
			s, app := startQueue(t, option)
			unwanted, wanted := newEvent("evt_unwanted"), newEvent("evt_wanted")
			unwanted.livemode, wanted.livemode = !livemode, livemode

			s.expect(filtered, unwanted.request())
			s.accept(wanted)

			app.expect(wanted)
		})
	}
}

func TestWhenReadsThePayloadInAForm(t *testing.T) {
	t.Parallel()
	s, app := startProvider(t, "github", "when `body.ref == \"refs/heads/main\"`")
	main := newGitHubFormRequest("1", `{"ref":"refs/heads/main"}`)
	s.expect(filtered, newGitHubFormRequest("2", `{"ref":"refs/heads/other"}`))
	s.expect(accepted, main)
	app.expectBody(main)
}

func TestAPatternInTypographicQuotesIsRefused(t *testing.T) {
	t.Parallel()
	err := newServer(t).validate(endpoint("to localhost:3000", "events “invoice.*”"))
	require.ErrorContains(t, err, "events: it contains U+201C LEFT DOUBLE QUOTATION MARK")
}
