package cli

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/operate"
	"github.com/caddy-postern/postern/internal/plaintext"
)

func listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "Lists events, newest first",
		Example: "  caddy postern list --state dead\n  caddy postern list --object cus_123 --since 7d\n  caddy postern list --text ada@example.com",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			page, err := askWithProgress[operate.Page](
				cmd,
				http.MethodGet,
				"events",
				parameters(cmd, nil, "limit", "before"),
				nil,
			)
			if err != nil {
				return err
			}
			return report(cmd, page, func(out printer) { printPage(out, page) })
		},
	}
	addFilterFlags(cmd, operate.FilterParameters...)
	cmd.Flags().Int("limit", operate.DefaultLimit, "The size of a page")
	cmd.Flags().Uint64("before", 0, "Where the page begins, as the previous one gives it")
	return cmd
}

func printPage(out printer, page *operate.Page) {
	for _, warning := range page.Warnings {
		out.linef("Warning: %s.", warning)
	}
	if len(page.Events) == 0 {
		out.row("No events match.")
		return
	}
	out.row("RECEIVED", "ENDPOINT", "ID", "TYPE", "OBJECT", "STATE", "ATTEMPTS")
	for _, evt := range page.Events {
		out.row(timestamp(evt.Received), evt.Endpoint, evt.ID, cmp.Or(evt.Type, "-"), cmp.Or(evt.ObjectID, "-"),
			stateOf(&evt), strconv.Itoa(evt.Attempts))
	}
	if page.Next != 0 {
		out.linef("There are more: add --before %d", page.Next)
	}
}

func stateText(state event.State, held bool) string {
	if held {
		return string(state) + " (held)"
	}
	return string(state)
}

func stateOf(evt *operate.Event) string {
	if !evt.SeveralTargets() {
		return stateText(evt.State, evt.Held)
	}
	var parts []string
	for _, delivery := range evt.Deliveries {
		parts = append(parts, delivery.Target+" "+stateText(delivery.State, delivery.Held))
	}
	return strings.Join(parts, ", ")
}

func showCommand() *cobra.Command {
	var body bool
	cmd := &cobra.Command{
		Use:   "show <id>",
		Short: "Shows what happened to one event",
		Long: `Shows an event's arrivals and attempts. One ID can stand for several events, as
in two API versions or at two endpoints; each is shown, and under --json each is
one line.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, ids []string) error {
			values := parameters(cmd, ids, "seq")
			if body {
				return printBytes(cmd, "body", values)
			}
			details, err := ask[[]operate.Detail](cmd, http.MethodGet, "event", values)
			for i, detail := range details {
				err = cmp.Or(err, report(cmd, detail, func(out printer) {
					if i > 0 {
						out.row()
					}
					printDetail(out, &detail)
				}))
			}
			return err
		},
	}
	addFilterFlags(cmd, "endpoint", "target")
	addSeqFlag(cmd)
	cmd.Flags().BoolVar(
		&body,
		"body",
		false,
		"Print the exact bytes instead (on a terminal, with control characters spelled out)",
	)
	return cmd
}

func addSeqFlag(cmd *cobra.Command) {
	cmd.Flags().Uint64("seq", 0, "If several events have this ID, choose one by the seq that show prints")
}

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export <id>",
		Short: "Prints a stored request as an HTTP file, without credentials",
		Long: `Prints an event's request line, headers and exact body. Send the file to a local
app with send --file, which signs it with your local secret.`,
		Example: "  caddy postern export evt_123 > event.http\n  caddy postern send http://localhost:3000/webhooks/stripe --file event.http",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, ids []string) error {
			return printBytes(cmd, "export", parameters(cmd, ids, "seq"))
		},
	}
	addFilterFlags(cmd, "endpoint")
	addSeqFlag(cmd)
	return cmd
}

// printBytes prints the server's answer exactly, except on a terminal.
func printBytes(cmd *cobra.Command, operation string, values url.Values) error {
	response, err := callAdmin(cmd, http.MethodGet, operation, values)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if isTerminal(os.Stdout) {
		body = []byte(plaintext.Block(string(body)) + "\n")
	}
	_, err = cmd.OutOrStdout().Write(body)
	return err
}

func printDetail(out printer, detail *operate.Detail) {
	out.linef("%s: %s", detail.ID, stateOf(&detail.Event))
	out.field("reason", detail.Reason)
	out.field("endpoint", detail.Endpoint)
	out.field("seq", strconv.FormatUint(detail.Seq, 10))
	out.field("type", detail.Type)
	out.field("object", detail.ObjectID)
	out.field("related", strings.Join(detail.Related, ", "))
	out.field("created", timeAndAge(detail.Created))
	out.field("verified by", strings.Join(detail.Secrets, ", "))
	out.field("attempts", strconv.Itoa(detail.Attempts))
	out.field("duplicates", strconv.Itoa(detail.Duplicates))
	out.field("next retry", timeAndAge(detail.NextRetry))
	for _, delivery := range detail.Deliveries {
		var waiting string
		if delivery.Waiting != nil {
			waiting = delivery.Waiting.Text
		}
		if detail.SeveralTargets() {
			out.field(
				"target "+delivery.Target,
				joinSome(
					"; ",
					string(delivery.State),
					english.Plural(delivery.Attempts, "attempt", ""),
					cmp.Or(waiting, delivery.Reason),
				),
			)
		} else {
			out.field("waiting", waiting)
		}
	}
	if request := detail.Request; request != nil {
		out.field("request", request.Method+" "+request.URL+" from "+request.RemoteAddr)
		out.field("body", fmt.Sprintf("%d bytes", request.Size))
	} else {
		out.field("body", string(detail.Body))
	}
	out.row("timeline")
	for _, step := range detail.Timeline {
		what, note := string(step.Kind), step.Note
		if step.Kind == event.StepAttempt {
			what = fmt.Sprint("attempt ", step.Attempt)
			note = fmt.Sprint(
				cmp.Or(note, strconv.Itoa(step.Status)),
				" after ",
				seconds(step.DurationSeconds).Round(100*time.Microsecond),
			)
		}
		if detail.SeveralTargets() {
			what = joinSome(": ", step.Target, what)
		}
		if step.Reply != "" {
			note += ": " + strings.Join(strings.Fields(step.Reply), " ")
		}
		out.row("  "+timestamp(step.Time), what, note)
	}
}
