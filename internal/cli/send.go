package cli

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/rs/xid"
	"github.com/spf13/cobra"

	"github.com/caddy-postern/postern/internal/textfile"
	"github.com/caddy-postern/postern/verifier"
)

type sendFlags struct {
	secretFlags
	id, eventType, file string
	headers             []string
	repeat              int
	insecure            bool
}

func sendCommand() *cobra.Command {
	var flags sendFlags
	cmd := &cobra.Command{
		Use:   "send <url>",
		Short: "Signs a sample event or a file and posts it",
		Long: `Signs a made-up event as the provider would, and posts it to the URL. It exits with
an error unless every answer is a 2xx.

With --file it sends that file instead: either a body alone, or a whole HTTP
request, such as export prints or an editor's .http file holds.`,
		Example: "  STRIPE_WEBHOOK_SECRET=whsec_demo caddy postern send http://localhost:8080/webhooks/stripe --repeat 2",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return flags.send(cmd, args[0]) },
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&flags.id, "id", "", "The sample's event ID (default a new one)")
	cmd.Flags().StringVar(&flags.eventType, "type", "", "The sample's event type")
	cmd.Flags().StringVar(&flags.file, "file", "", "A body or an HTTP request to send; - is standard input")
	addHeaderFlag(cmd, &flags.headers)
	cmd.Flags().IntVar(&flags.repeat, "repeat", 1, "Send the same event this many times")
	cmd.Flags().BoolVar(&flags.insecure, "insecure", false, "Accept any TLS certificate")
	cmd.MarkFlagsMutuallyExclusive("file", "id")
	cmd.MarkFlagsMutuallyExclusive("file", "type")
	return cmd
}

func (f *sendFlags) send(cmd *cobra.Command, address string) error {
	target, err := parseWebhookURL(address)
	if err != nil {
		return err
	}
	if f.repeat < 1 {
		return errors.New("--repeat must be at least 1")
	}
	var result struct {
		EventID string `json:"event_id,omitempty"`
		*answer
	}
	request, eventID, err := f.buildRequest(cmd, target)
	if err != nil {
		return err
	}
	result.EventID = eventID
	client := newPoster(f.insecure)
	for range f.repeat {
		if result.answer, err = post(cmd.Context(), client, request); err != nil {
			return err
		}
		err := report(
			cmd,
			result,
			func(out printer) { out.linef("%s: %s", cmp.Or(result.EventID, f.file, "sample"), result.answer) },
		)
		if err != nil {
			return err
		}
		if result.HTTPStatus >= http.StatusMultipleChoices {
			return errors.New("the event was not taken; the server's log says why")
		}
	}
	return nil
}

// buildRequest returns the signed request for the flags, and its event's ID if that is known.
func (f *sendFlags) buildRequest(cmd *cobra.Command, target *url.URL) (*verifier.Request, string, error) {
	if f.file == "" {
		return f.sample(nil, target)
	}
	file, err := readInput(cmd, f.file)
	if err != nil {
		return nil, "", err
	}
	request, err := parseRequestFile(file)
	if errors.Is(err, errNotRequest) {
		body, err := textfile.Decode(file)
		if err != nil {
			return nil, "", err
		}
		return f.sample(body, target)
	}
	if err != nil {
		return nil, "", err
	}
	if err := setHeaders(request.Header, f.headers); err != nil {
		return nil, "", err
	}
	return request, request.Header.Get("Postern-Event-Id"), f.aimAndSign(request, target)
}

// sample returns a signed request with the file, if one was given, as its body.
func (f *sendFlags) sample(file []byte, target *url.URL) (request *verifier.Request, id string, err error) {
	provider, options, err := f.options()
	if err != nil {
		return nil, "", err
	}
	signer, err := verifier.New(provider, options)
	if err != nil {
		return nil, "", err
	}
	request = provider.Sample(
		verifier.SampleEvent{
			ID:       cmp.Or(f.id, newEventID()),
			Type:     f.eventType,
			Created:  time.Now(),
			Settings: options.Settings,
		},
	)
	request.URL = target.String()
	if f.file != "" {
		request.Body = file
	}
	if err := setHeaders(request.Header, f.headers); err != nil {
		return nil, "", err
	}
	// A file that is no event is still sent, to see what the endpoint says.
	if envelope, err := signer.Envelope(request, verifier.Proof{}); err == nil {
		id = envelope.ID
	}
	return request, id, signer.SignAsProvider(request, time.Now())
}

func addHeaderFlag(cmd *cobra.Command, headers *[]string) {
	cmd.Flags().StringArrayVarP(headers, "header", "H", nil, "A header, as 'Name: value'; repeatable")
}

func setHeaders(header http.Header, lines []string) error {
	given := http.Header{}
	for _, line := range lines {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return errors.New("write each --header as 'Name: value'")
		}
		given.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	maps.Copy(header, given)
	return nil
}

func newEventID() string { return "evt_" + xid.New().String() }

// readInput reads a file, or standard input for "-".
func readInput(cmd *cobra.Command, name string) ([]byte, error) {
	if name == "-" {
		return io.ReadAll(cmd.InOrStdin())
	}
	return os.ReadFile(name)
}
