package cli

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/operate"
)

func statusCommand() *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Shows open problems, and what is waiting at each endpoint",
		Example: "  caddy postern status\n  caddy postern status --endpoint stripe",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			values := parameters(cmd, nil)
			asJSON, _ := cmd.Flags().GetBool("json")
			values.Set("brief", strconv.FormatBool(!asJSON))
			status, err := ask[operate.Status](cmd, http.MethodGet, "status", values)
			if err == nil {
				err = report(cmd, status, func(out printer) { printStatus(out, &status) })
			}
			switch {
			case err != nil:
				return err
			case status.Store.Error != "":
				return errors.New(status.Store.Error)
			case check && len(status.Problems) > 0:
				return errors.New(english.Plural(len(status.Problems), "problem is", "problems are") + " open")
			default:
				return nil
			}
		},
	}
	cmd.Flags().String("endpoint", "", "Show this endpoint in full")
	cmd.Flags().BoolVar(&check, "check", false, "Exit with an error while a problem is open")
	return cmd
}

func printProblems(out printer, status *operate.Status) {
	for _, problem := range status.Problems {
		out.linef("PROBLEM %s (%s): %s", problem.Kind, problem.Subject(), problem.Text)
		out.field("latest error", problem.Reason)
		if problem.OnAnotherNode {
			out.field("seen by", "another node")
		}
		if problem.Command != "caddy postern status" {
			out.field("run", problem.Command)
		}
	}
	if len(status.Problems) == 0 {
		out.row("No problems.")
	}
	for _, destination := range status.Notifications {
		if destination.Error != "" {
			out.linef(
				"WARNING: %s has been FAILING since %s: %s",
				destination.Name,
				timeAndAge(destination.FailingSince),
				destination.Error,
			)
		}
	}
	if status.NobodyIsTold {
		out.row("Nobody will be told of a problem. Add `notify <url>` to the global postern block.")
	}
	out.row()
}

func printStatus(out printer, status *operate.Status) {
	printProblems(out, status)
	if len(status.Endpoints) == 1 {
		printEndpoint(out, &status.Endpoints[0])
	} else if len(status.Endpoints) > 1 {
		printEndpoints(out, status.Endpoints)
	}
	store := "store: ok"
	if status.Store.Error != "" {
		store = "store: UNAVAILABLE"
	}
	if free := status.Store.FreeBytes; free != nil {
		store += ", " + humanize.IBytes(uint64(*free)) + " free"
	}
	out.row(store)
}

func headline(endpoint *operate.EndpointStatus) string {
	switch {
	case endpoint.Observing:
		return "OBSERVING, not enforcing: every request goes to the app"
	case endpoint.VerificationFailing:
		return condition(&endpoint.QueueStatus) + ", every request FAILS VERIFICATION"
	case endpoint.PartlyPaused():
		return condition(&endpoint.QueueStatus) + ", a target is PAUSED"
	default:
		return condition(&endpoint.QueueStatus)
	}
}

func printEndpoints(out printer, endpoints []operate.EndpointStatus) {
	out.row("ENDPOINT", "PENDING", "DEAD", "DELIVERED", "REFUSED, LAST HOUR", "STATE")
	for _, endpoint := range endpoints {
		count := func(state event.State) string {
			if endpoint.Counts == nil {
				return "?"
			}
			return strconv.Itoa(endpoint.Counts[state])
		}
		out.row(
			endpoint.Name,
			count(event.Pending),
			count(event.Dead),
			count(event.Delivered),
			strconv.Itoa(endpoint.Refused()),
			headline(&endpoint),
		)
	}
	out.row("To see one in full, add --endpoint <name>.")
	out.row()
}

func printEndpoint(out printer, endpoint *operate.EndpointStatus) {
	out.linef("%s: %s", endpoint.Name, headline(endpoint))
	out.field("provider", endpoint.Provider)
	if config := endpoint.Config; config != nil {
		out.field("url", config.URL)
		if endpoint.Unused() {
			out.field("to try it", config.SendCommand)
		}
	}
	out.field("events", counts(&endpoint.QueueStatus))
	if endpoint.Counts[event.Pending] > 0 {
		out.field("oldest pending", seconds(endpoint.OldestPendingSeconds).Round(time.Second).String())
	}
	for _, target := range endpoint.Targets {
		if endpoint.SeveralTargets() {
			out.field("target "+target.Name, condition(&target.QueueStatus))
			out.field("  deliveries", counts(&target.QueueStatus, event.Duplicate, event.Filtered))
			out.field("  waiting", target.Waiting)
			out.field("  last error", failure(target.LastError))
		} else {
			out.field("waiting", target.Waiting)
		}
	}
	if !endpoint.SeveralTargets() {
		out.field("last error", failure(endpoint.LastError))
	}
	out.field("unreadable", failure(endpoint.LastUnreadable))
	if endpoint.Observing {
		out.field("would pass, last hour", strconv.Itoa(endpoint.Passed))
		out.field("would refuse, last hour", tally(endpoint.Refusals))
	} else {
		out.field("refused, last hour", tally(endpoint.Refusals))
	}
	for _, reason := range slices.Sorted(maps.Keys(endpoint.LastRefusals)) {
		out.field("  last "+reason, failure(endpoint.LastRefusals[reason]))
	}
	for _, secret := range endpoint.Secrets {
		use := "has verified none of the remembered events"
		if secret.LastUsed != nil {
			use = "last verified an event at " + timeAndAge(secret.LastUsed)
		}
		out.field("secret "+secret.Name, use)
	}
	for _, offer := range endpoint.Offers {
		out.field("offered secret", offer.Secret+", unverified, at "+timeAndAge(&offer.Time))
	}
	out.row()
}

func counts(queue *operate.QueueStatus, except ...event.State) string {
	var parts []string
	for _, state := range event.States {
		if count, ok := queue.Counts[state]; ok && !slices.Contains(except, state) {
			parts = append(parts, fmt.Sprint(count, " ", state))
		}
	}
	return strings.Join(parts, ", ")
}

func condition(queue *operate.QueueStatus) string {
	text := map[operate.AppState]string{
		operate.AppState(monitor.Unknown): "app's health is unknown",
		operate.AppState(monitor.Up):      "app is up",
		operate.AppState(monitor.Down):    "app is DOWN since " + timeAndAge(queue.DownSince),
		operate.AppState(monitor.Failing): "app is FAILING since " + timeAndAge(queue.DownSince),
		operate.AppInline:                 "inline, with no queue",
		operate.AppAbsent:                 "NOT IN THE CONFIG",
	}[queue.App]
	if queue.Paused {
		text += ", deliveries are PAUSED"
	}
	if queue.LastTry != nil {
		text += ", last tried " + humanize.Time(*queue.LastTry)
	} else if queue.App == operate.AppState(monitor.Unknown) {
		text += ", not tried since Caddy started"
	}
	return text
}

func failure(p *monitor.Failure) string {
	if p == nil {
		return ""
	}
	return p.Text + ", " + strings.TrimSpace(p.EventID+" at "+timeAndAge(&p.Time))
}

// tally writes counts as "2 dead, 1 pending".
func tally[Name ~string](counts map[Name]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[name], " ", name))
	}
	return strings.Join(parts, ", ")
}

func pauseCommand() *cobra.Command {
	return switchCommand("pause", "Stops an endpoint's deliveries until resume; events are still accepted", "paused")
}

func resumeCommand() *cobra.Command {
	return switchCommand("resume", "Resumes an endpoint's deliveries", "resumed")
}

func switchCommand(operation, short, done string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   operation + " <endpoint>",
		Short: short,
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			values := parameters(cmd, nil)
			values.Set("endpoint", args[0])
			state, err := ask[operate.PauseState](cmd, http.MethodPost, operation, values)
			if err != nil {
				return err
			}
			return report(cmd, state, func(out printer) {
				out.linef("%s: deliveries are %s", joinSome(", target ", state.Endpoint, state.Target), done)
			})
		},
	}
	addFilterFlags(cmd, "target")
	return cmd
}
