package cli

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/caddy-postern/postern/internal/operate"
)

// A changeKind is a replay or a discard.
type changeKind struct{ verb, past string }

func replayCommand() *cobra.Command {
	cmd := changeKind{"replay", "Replayed"}.command("Delivers events again, with a new retry budget")
	cmd.Example = "  caddy postern replay evt_123\n  caddy postern replay --state dead --since 2d --dry-run\n  caddy postern replay --target analytics --since 7d"
	cmd.Flag("target").Usage = "Deliver to this target alone, even if it never had the event"
	cmd.Flags().String(
		"to",
		"",
		"Move pending and dead events to this endpoint; to copy delivered ones, give their IDs or --state",
	)
	cmd.Flags().String(
		"sign-with",
		"",
		"The secret to sign with, for events whose own secret was removed from the config",
	)
	return cmd
}

func discardCommand() *cobra.Command {
	cmd := changeKind{
		"discard",
		"Discarded",
	}.command(
		"Erases events' bodies and stops their delivery; their IDs are remembered",
	)
	cmd.Example = "  caddy postern discard evt_123\n  caddy postern discard --text ada@example.com"
	return cmd
}

func (kind changeKind) command(short string) *cobra.Command {
	var dryRun, yes bool
	cmd := &cobra.Command{
		Use:   kind.verb + " [<id>...]",
		Short: short,
		Long:  short + ".\nChoose them by ID or with filters. With filters, it shows what matches and asks you to confirm.",
		RunE: func(cmd *cobra.Command, ids []string) error {
			values := parameters(cmd, ids, "seq", "to", "sign-with", "substring", "dry-run")
			var shown operate.Outcome
			if !dryRun && !yes {
				if err := kind.confirm(cmd, values, &shown); err != nil {
					return err
				}
			}
			outcome, err := askWithProgress[operate.Outcome](cmd, http.MethodPost, kind.verb, values, nil)
			if err == nil {
				outcome.AddSkipped(shown.Skipped)
				err = report(cmd, outcome, func(out printer) { kind.print(out, outcome) })
			}
			if err == nil && len(outcome.Skipped) > 0 && (len(ids) > 0 || outcome.Changed == 0) {
				err = fmt.Errorf("skipped %s", english.Plural(outcome.Matched-outcome.Changed, "event", ""))
			}
			return err
		},
	}
	addFilterFlags(cmd, operate.FilterParameters...)
	addSeqFlag(cmd)
	cmd.Flag("text").Usage = "With this whole value in the body, such as an e-mail address or an ID; case is ignored"
	cmd.Flags().Bool("substring", false, "Let --text also match inside a longer word, address or ID")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "Say what would happen, and change nothing")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "Do not ask")
	return cmd
}

// confirm asks about a bulk change, and limits values to the events that it asked about.
func (kind changeKind) confirm(cmd *cobra.Command, values url.Values, shown *operate.Outcome) error {
	trial := maps.Clone(values)
	trial.Set("dry_run", "true")
	outcome, err := askWithProgress[operate.Outcome](cmd, http.MethodPost, kind.verb, trial, nil)
	if err != nil {
		return err
	}
	*shown = *outcome
	confirmation, err := outcome.Confirmation.MarshalText()
	if err != nil {
		return err
	}
	values.Set("confirmation", string(confirmation))
	if outcome.Changed <= len(values["id"]) {
		return nil
	}
	if err := printTo(cmd.ErrOrStderr(), func(out printer) { kind.print(out, outcome) }); err != nil {
		return err
	}
	if !isTerminal(os.Stdin) {
		return errors.New("nothing was changed: there is no terminal to ask on, so add --yes")
	}
	fmt.Fprint(cmd.ErrOrStderr(), "Go on? [y/N] ")
	typed, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // no answer is a no
	if !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(typed))) {
		return errors.New("nothing was changed")
	}
	return nil
}

func (kind changeKind) print(out printer, outcome *operate.Outcome) {
	summary := kind.past
	if outcome.DryRun {
		summary = "Would " + kind.verb
	}
	summary += " " + english.Plural(outcome.Changed, "event", "")
	if outcome.Changed > 0 {
		summary += " (" + tally(outcome.States) + ")"
	}
	out.row(summary + ".")
	if kind.verb == "discard" {
		printChangedEvents(out, outcome)
	}
	if outcome.PartialMatches > 0 {
		out.linef("Left out %s with the text only inside a longer word, address or ID. "+
			"`list --text` shows such events, and --substring includes them.",
			english.Plural(outcome.PartialMatches, "event", ""))
	}
	for _, reason := range slices.Sorted(maps.Keys(outcome.Skipped)) {
		out.linef("Skipped %d: %s.", outcome.Skipped[reason], reason)
	}
	if kind.verb == "replay" && len(outcome.Skipped) > 0 {
		out.row("To choose an endpoint, a target or a secret, add --to, --target or --sign-with.")
	}
	for _, warning := range outcome.Warnings {
		out.linef("Warning: %s.", warning)
	}
}

func printChangedEvents(out printer, outcome *operate.Outcome) {
	for _, event := range outcome.Events {
		out.row("  "+event.Endpoint, event.ID, event.Type)
	}
	if unlistedCount := outcome.CountUnlisted(); unlistedCount > 0 {
		out.linef("  and %d older", unlistedCount)
	}
}
