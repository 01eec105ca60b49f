package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"github.com/caddy-postern/postern/internal/operate"
	"github.com/caddy-postern/postern/internal/plaintext"
)

// callAdmin asks the running server. The caller closes the body.
func callAdmin(cmd *cobra.Command, method, operation string, values url.Values) (*http.Response, error) {
	return callAdminWith(cmd, method, operation, values, nil)
}

func callAdminWith(
	cmd *cobra.Command,
	method, operation string,
	values url.Values,
	body io.Reader,
) (*http.Response, error) {
	text := func(flag string) string { return cmd.Flag(flag).Value.String() }
	address, err := caddycmd.DetermineAdminAPIAddress(text("address"), nil, text("config"), text("adapter"))
	if err != nil {
		return nil, fmt.Errorf("finding the admin API's address: %w", err)
	}
	var header http.Header
	if values.Has("confirmation") {
		// It can be too long for a URL.
		header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
		values, body = nil, strings.NewReader(values.Encode())
	}
	response, err := caddycmd.AdminAPIRequest(address, method, "/postern/"+operation+"?"+values.Encode(), header, body)
	if err != nil {
		return nil, explainAdminError(address, err)
	}
	return response, nil
}

// explainAdminError takes the message apart, which is all that Caddy's client gives.
func explainAdminError(address string, err error) error {
	_, answer, answered := strings.Cut(err.Error(), "responded with error: HTTP ")
	if !answered {
		return fmt.Errorf(
			"cannot reach Caddy's admin API at %s: Caddy is not running, its config has `admin off`, or it listens elsewhere (use --address): %w",
			address,
			err,
		)
	}
	status, body, _ := strings.Cut(answer, ": ")
	var refusal struct{ Error string }
	if json.Unmarshal([]byte(body), &refusal) != nil || refusal.Error == "" {
		return fmt.Errorf("the server at %s answered %s; is it a Caddy that was built with Postern?", address, status)
	}
	return errors.New(plaintext.Line(refusal.Error))
}

// ask calls the admin API and decodes its answer.
func ask[T any](cmd *cobra.Command, method, operation string, values url.Values) (result T, err error) {
	response, err := callAdmin(cmd, method, operation, values)
	if err != nil {
		return result, err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&result); err != nil {
		return result, fmt.Errorf("reading the server's answer: %w", err)
	}
	return result, nil
}

// askWithProgress is ask for a long job. It draws a bar if there is a terminal to draw on.
func askWithProgress[T any](
	cmd *cobra.Command,
	method, operation string,
	values url.Values,
	body io.Reader,
) (*T, error) {
	values.Set("progress", "true")
	response, err := callAdminWith(cmd, method, operation, values, body)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	bar := &progressBar{name: operation}
	defer bar.clear()
	for lines := json.NewDecoder(response.Body); ; {
		var line operate.Report[T]
		if err := lines.Decode(&line); err != nil {
			return nil, fmt.Errorf("the server stopped answering midway; what was done stays done: %w", err)
		}
		if line.Error != "" {
			return nil, errors.New(plaintext.Line(line.Error))
		}
		if line.Result != nil {
			return line.Result, nil
		}
		bar.show(line.Done, line.Total)
	}
}

var filterHelp = map[string]string{
	"endpoint": "Only this endpoint's events",
	"target":   "Only the deliveries to this target",
	"state":    "pending, held, delivered, dead, duplicate, filtered or discarded",
	"type":     "The event type; * is a wildcard",
	"since":    "Received at or after this time (2026-01-31, 2026-01-31T09:00:00Z; UTC by default) or this long ago (2h, 7d)",
	"until":    "Received before this time, or more than this long ago; the same date as --since means that whole day",
	"secret":   "Verified by the secret with this label, or this name in status",
	"object":   "About this object or a related one, such as a customer, payment or order",
	"text":     "With this text in the body, such as an e-mail address; case is ignored",
}

func addFilterFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cmd.Flags().String(name, "", filterHelp[name])
	}
}

// parameters passes on the flags that were given, as the admin API's parameters of the same name.
func parameters(cmd *cobra.Command, ids []string, flags ...string) url.Values {
	values := url.Values{"id": ids}
	for _, name := range append(flags, operate.FilterParameters...) {
		if flag := cmd.Flag(name); flag != nil && flag.Changed {
			values.Set(strings.ReplaceAll(name, "-", "_"), flag.Value.String())
		}
	}
	return values
}

// A reload replaces the admin endpoint, which takes a moment.
const (
	reconnectTries = 10
	reconnectDelay = 200 * time.Millisecond
)

// errStreamDone is how a reader of a stream says that there is no more to come.
var errStreamDone = errors.New("the stream is complete")

// stream gives read each line, and connects again when the stream breaks off. Read
// keeps in the parameter after the place to go on from. Begun is called once.
func stream[T any](cmd *cobra.Command, operation string, values url.Values, begun func(), read func(*T) error) error {
	for failures := 0; ; time.Sleep(reconnectDelay) {
		response, err := callAdmin(cmd, http.MethodGet, operation, values)
		if err != nil {
			failures++
			if !values.Has("after") || failures > reconnectTries {
				return err
			}
			continue
		}
		failures = 0
		if !values.Has("after") {
			begun()
		}
		values.Set("after", response.Header.Get(operate.PositionHeader))
		for lines, line := json.NewDecoder(response.Body), new(T); err == nil && lines.Decode(line) == nil; line = new(T) {
			err = read(line)
		}
		_ = response.Body.Close()
		if errors.Is(err, errStreamDone) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
