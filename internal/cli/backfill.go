package cli

import (
	"net/http"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/caddy-postern/postern/internal/catchup"
)

func backfillCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backfill <endpoint> --since <time or duration>",
		Short: "Fetches from the provider the events that never arrived",
		Long: `Lists the provider's events, and queues those that the endpoint wants and has not
seen, oldest first. GitHub is asked to redeliver them instead. The endpoint needs
api_key. Stripe also needs events, and GitHub needs api_url.`,
		Example: "  caddy postern backfill stripe --since 3d --dry-run",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			values := parameters(cmd, nil, "dry-run", "include-earlier")
			values.Set("endpoint", args[0])
			outcome, err := askWithProgress[catchup.Outcome](cmd, http.MethodPost, "backfill", values, nil)
			if err != nil {
				return err
			}
			return report(cmd, outcome, func(out printer) { printBackfill(out, outcome) })
		},
	}
	cmd.Flags().String("since", "", "How far back to look: a time (2026-01-31) or a duration (3d)")
	cmd.Flags().Bool(
		"include-earlier",
		false,
		"Take in events from before Postern first served the endpoint, which the app has probably handled",
	)
	cmd.Flags().Bool("dry-run", false, "Say what would happen, and change nothing")
	return cmd
}

func printBackfill(out printer, outcome *catchup.Outcome) {
	verb, count := "Backfilled", outcome.Admitted+outcome.Requested
	switch {
	case outcome.Requested > 0 && outcome.DryRun:
		verb = "Would ask the provider to redeliver"
	case outcome.Requested > 0:
		verb = "Asked the provider to redeliver"
	case outcome.DryRun:
		verb = "Would backfill"
	}
	out.linef(
		"%s %s, of %d that the provider lists since %s.",
		verb,
		english.Plural(count, "event", ""),
		outcome.Listed,
		timestamp(outcome.Since),
	)
	for _, skipped := range []struct {
		count  int
		reason string
	}{
		{outcome.Seen, "seen already"},
		{outcome.Unwanted, "not wanted by the endpoint"},
		{outcome.Foreign, "meant for a webhook with another secret"},
		{outcome.Duplicates, "duplicates of other events"},
		{outcome.Earlier, "from before Postern first served the endpoint; --include-earlier takes them in"},
	} {
		if skipped.count > 0 {
			out.linef("Skipped %d: %s.", skipped.count, skipped.reason)
		}
	}
	if outcome.Missing > 0 {
		out.linef("Could not recover %d.", outcome.Missing)
	}
	for _, warning := range outcome.Warnings {
		out.linef("Warning: %s.", warning)
	}
}
