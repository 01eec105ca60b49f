package cli

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"github.com/caddy-postern/postern/internal/operate"
)

func refusedCommand() *cobra.Command {
	var retry bool
	cmd := &cobra.Command{
		Use:   "refused [<request ID>]",
		Short: "Lists recently refused requests, and why each failed",
		Long: `Lists the requests that were refused since Caddy started, newest first. They are
kept in memory only, so fix the config with a reload and not a restart.

With --retry, each is checked again under the present config, as of its arrival.
Those that now pass are stored and delivered.`,
		Example: "  caddy postern refused\n  caddy postern refused --retry",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, ids []string) error {
			values := parameters(cmd, nil, "limit")
			values["request_id"] = ids
			if retry {
				return retryRefused(cmd, values)
			}
			list, err := ask[operate.Refusals](cmd, http.MethodGet, "refused", values)
			if err != nil {
				return err
			}
			return report(cmd, list, func(out printer) { printRefusals(out, &list) })
		},
	}
	addFilterFlags(cmd, "endpoint")
	cmd.Flags().Int("limit", 20, "How many to list")
	cmd.Flags().BoolVar(&retry, "retry", false, "Check them again, and deliver those that now pass")
	return cmd
}

func printRefusals(out printer, list *operate.Refusals) {
	for _, refusal := range list.Refusals {
		reason := string(refusal.Reason)
		if refusal.Observed {
			reason += " (only observed)"
		}
		out.linef(
			"%s  %s  %s  %s  from %s",
			timestamp(refusal.Time),
			refusal.Endpoint,
			refusal.RequestID,
			reason,
			refusal.ClientIP,
		)
		out.linef("  %s", refusal.Explanation())
	}
	switch shown := len(list.Refusals); {
	case shown == 0:
		out.row("No refused request is in memory.")
	case shown < list.Total:
		out.linef("These are the newest %d of %d; add --limit for more.", shown, list.Total)
	}
	printDropped(out, list.Dropped)
}

func printDropped(out printer, dropped operate.DroppedRefusals) {
	for _, warning := range dropped.FormatWarnings() {
		out.linef("Warning: %s.", warning)
	}
}

func retryRefused(cmd *cobra.Command, values url.Values) error {
	retried, err := ask[operate.Retried](cmd, http.MethodPost, "retry", values)
	if err != nil {
		return err
	}
	err = report(cmd, retried, func(out printer) {
		out.linef("Admitted: %s.", cmp.Or(tally(retried.Admitted), "none"))
		for _, reason := range slices.Sorted(maps.Keys(retried.Skipped)) {
			out.linef("Skipped %d: %s.", retried.Skipped[reason], reason)
		}
		printDropped(out, retried.Dropped)
	})
	if err == nil && len(retried.Admitted) == 0 && len(retried.Skipped) > 0 {
		err = errors.New("none of the requests was admitted")
	}
	return err
}
