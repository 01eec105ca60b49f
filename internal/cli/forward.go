package cli

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/caddy-postern/postern/internal/operate"
)

type forwardFlags struct {
	secretFlags
	insecure bool
}

func forwardCommand() *cobra.Command {
	var flags forwardFlags
	cmd := &cobra.Command{
		Use:   "forward <url> [<id>...]",
		Short: "Sends copies of real events to a local app",
		Long: `Posts a copy of each new event to the URL, from this machine, until you press
Ctrl-C. With --since or IDs it sends past events instead, oldest first. Nothing
changes on the server, and a copy that fails is not retried.

Each copy has the original headers and body, and is signed with your local
secret. A URL with no path gets the path that the event came to.`,
		Example: `  ssh -N -L 2019:localhost:2019 shop.example.com &
  export STRIPE_WEBHOOK_SECRET=whsec_local
  caddy postern forward http://localhost:3000 --type 'invoice.*'`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return flags.forward(cmd, args[0], args[1:]) },
	}
	flags.register(cmd)
	addFilterFlags(cmd, operate.FilterParameters...)
	cmd.Flag("provider").Hidden = true // each event names its own
	cmd.Flags().Bool("follow", false, "After the past events, go on with new ones")
	cmd.Flags().BoolVar(&flags.insecure, "insecure", false, "Accept any TLS certificate")
	return cmd
}

func (f *forwardFlags) forward(cmd *cobra.Command, address string, ids []string) error {
	target, err := parseWebhookURL(address)
	if err != nil {
		return err
	}
	values, client := parameters(cmd, ids, "follow"), newPoster(f.insecure)
	begun := func() {
		if values.Has("follow") || (!values.Has("since") && len(ids) == 0) {
			fmt.Fprintln(cmd.ErrOrStderr(), "Forwarding new events; press Ctrl-C to stop.")
		}
	}
	sent, failed := 0, 0
	err = stream(cmd, "exports", values, begun, func(event *operate.Exported) error {
		if event.Seq == 0 {
			return errStreamDone
		}
		values.Set("after", strconv.FormatUint(event.Seq, 10))
		result := forwarded{EventID: event.ID, EventType: event.Type, Failure: event.Error}
		if event.File != nil {
			request, err := parseRequestFile(event.File)
			if err == nil {
				err = f.aimAndSign(request, target)
			}
			if err != nil {
				return err
			}
			if result.answer, err = post(cmd.Context(), client, request); err != nil {
				result.Failure = err.Error()
			}
		}
		sent++
		if result.answer == nil || result.HTTPStatus >= http.StatusMultipleChoices {
			failed++
		}
		return report(cmd, result, result.print)
	})
	if err == nil && failed > 0 {
		err = fmt.Errorf("%d of %d events were not taken", failed, sent)
	} else if err == nil && sent == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "No events match.")
	}
	return err
}

// forwarded is what became of one copy. It has an answer or a failure.
type forwarded struct {
	EventID   string `json:"event_id"`
	EventType string `json:"event_type"`
	Failure   string `json:"failure,omitempty"`
	*answer
}

func (f forwarded) print(out printer) {
	if f.answer != nil {
		f.Failure = f.String()
	}
	out.row(joinSome("  ", f.EventID, f.EventType, f.Failure))
}
