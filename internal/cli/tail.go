package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
)

func tailCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tail",
		Short: "Follows requests and attempts as they happen",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			values := parameters(cmd, nil)
			begun := func() { fmt.Fprintln(cmd.ErrOrStderr(), "Following; press Ctrl-C to stop.") }
			return stream(cmd, "tail", values, begun, func(activity *monitor.Activity) error {
				last, _ := strconv.ParseUint(values.Get("after"), 10, 64)
				if activity.Position > last+1 && !values.Has("endpoint") && !values.Has("target") {
					fmt.Fprintf(cmd.ErrOrStderr(), "%d lines came too fast to show\n", activity.Position-last-1)
				}
				values.Set("after", strconv.FormatUint(activity.Position, 10))
				return report(cmd, activity, func(out printer) { out.row(describeActivity(activity)) })
			})
		},
	}
	addFilterFlags(cmd, "endpoint", "target")
	return cmd
}

func describeActivity(activity *monitor.Activity) string {
	line := fmt.Sprintf("%s  %s  %-11s", timestamp(activity.Time), activity.Endpoint, activity.Outcome)
	var attempt, target string
	if activity.Attempt > 0 {
		attempt = fmt.Sprint("attempt ", activity.Attempt)
	}
	if activity.Target != "" && activity.Target != event.DefaultTarget {
		target = "to " + activity.Target
	}
	if activity.Observed {
		target = "(only observed)"
	}
	return strings.TrimSpace(
		joinSome("  ", line, activity.EventID, activity.EventType, target, attempt, activity.Detail),
	)
}
