package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/caddy-postern/postern/internal/operate"
	"github.com/caddy-postern/postern/verifier"
)

const causeExported verifier.Cause = "exported"

type verifyFlags struct {
	secretFlags
	headers   []string
	at, url   string
	tolerance time.Duration
}

func verifyCommand() *cobra.Command {
	var flags verifyFlags
	cmd := &cobra.Command{
		Use:   "verify <file>",
		Short: "Says why a captured request fails verification",
		Long: `Verifies a captured request offline, and if it fails, tries the usual causes: the
clock, whitespace in the secret, an added newline, changed line ends,
reformatted JSON and the wrong kind of key.

The file is the HTTP request: headers, an empty line and the body. With --header
it is the body alone. - is standard input. A file from export cannot be verified.`,
		Example: "  caddy postern verify request.http\n  caddy postern verify body.json -H 'Stripe-Signature: t=...,v1=...'",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return flags.verify(cmd, args[0]) },
	}
	flags.register(cmd)
	addHeaderFlag(cmd, &flags.headers)
	cmd.Flags().StringVar(
		&flags.url,
		"url",
		"",
		"The URL that the provider called, where that is signed (default https, with the file's Host and path)",
	)
	cmd.Flags().StringVar(
		&flags.at,
		"at",
		"",
		"When the request arrived: a time, Unix seconds, or how long ago (default now)",
	)
	cmd.Flags().DurationVar(
		&flags.tolerance,
		"tolerance",
		0,
		"How far the signed time may be from that (default the provider's)",
	)
	return cmd
}

func (f *verifyFlags) verify(cmd *cobra.Command, name string) error {
	request, err := f.request(cmd, name)
	if err != nil {
		return err
	}
	if request.Header.Get(operate.ProviderHeader) != "" {
		return reportExported(cmd)
	}
	f.at = cmp.Or(f.at, request.Header.Get("Postern-Received-At"))
	provider, options, secretErr := f.options()
	if errors.Is(secretErr, errNoSecret) && provider.SecretOptional {
		options.Secrets, secretErr = nil, nil
	}
	arrival, timeErr := f.arrival()
	if err := cmp.Or(secretErr, timeErr); err != nil {
		return err
	}
	options.Tolerance, request.URL = f.tolerance, cmp.Or(f.url, request.URL)
	diagnosis := verifier.Diagnose(provider, options, request, arrival)
	err = report(cmd, diagnosis, func(out printer) {
		verdict := cmp.Or(string(diagnosis.Reason), "invalid")
		if diagnosis.Valid {
			verdict = "valid"
		}
		out.linef("%s: %s.", verdict, diagnosis.Explanation)
		if diagnosis.Cause == verifier.CauseClock && f.at == "" {
			out.row("To judge it as of its arrival, add --at.")
		}
	})
	if err == nil && !diagnosis.Valid {
		err = errors.New("the request does not verify")
	}
	return err
}

// reportExported gives the verdict on a file from export. What is left of a signature there is not checked, since
// one that does not cover the whole body, as Mailgun's or Adyen's, would pass after an edit.
func reportExported(cmd *cobra.Command) error {
	diagnosis := verifier.Diagnosis{
		Cause: causeExported,
		Explanation: "this file is from export, so it has no provider signature to check, and it may have been edited; " +
			"verify needs the request as the provider sent it",
	}
	err := report(cmd, diagnosis, func(out printer) { out.linef("unverifiable: %s.", diagnosis.Explanation) })
	return cmp.Or(err, errors.New("the request cannot be verified"))
}

func (f *verifyFlags) request(cmd *cobra.Command, name string) (*verifier.Request, error) {
	file, err := readInput(cmd, name)
	if err != nil {
		return nil, err
	}
	if len(f.headers) == 0 {
		return parseRequestFile(file)
	}
	request := &verifier.Request{Method: http.MethodPost, Header: http.Header{}, Body: file}
	return request, setHeaders(request.Header, f.headers)
}

func (f *verifyFlags) arrival() (time.Time, error) {
	if unix, err := strconv.ParseInt(f.at, 10, 64); err == nil {
		return time.Unix(unix, 0), nil
	}
	at, err := operate.ParseTime(cmp.Or(f.at, "0s"))
	if err != nil {
		return time.Time{}, fmt.Errorf("--at: %w", err)
	}
	return at.Std(), nil
}
