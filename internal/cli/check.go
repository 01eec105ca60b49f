package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/caddy-postern/postern/verifier"
)

// checkEventType is one that no app acts on, in case a probe gets through.
const checkEventType = "postern.check"

// A finding is the result of one probe.
type finding struct {
	Check  string  `json:"check"`
	Passed bool    `json:"passed"`
	Answer *answer `json:"answer"`
}

// A checker probes one URL.
type checker struct {
	ctx      context.Context
	client   *http.Client
	provider *verifier.Provider
	settings map[string][]string
	eventID  string

	findings []finding
	err      error
}

func checkCommand() *cobra.Command {
	var flags secretFlags
	var insecure bool
	cmd := &cobra.Command{
		Use:   "check <url>",
		Short: "Tests that a live URL of yours is guarded",
		Long: `Sends forged and stale requests to your webhook URL and to other spellings of its
path, and passes only if Postern itself refuses each. With the secret, it also sends one signed event
of the type ` + checkEventType + ` twice, which must be accepted once. The app receives
that event, and should ignore a type that it does not know.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return check(cmd, &flags, args[0], insecure) },
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&insecure, "insecure", false, "Accept any TLS certificate")
	return cmd
}

func check(cmd *cobra.Command, flags *secretFlags, address string, insecure bool) error {
	target, err := parseWebhookURL(address)
	if err != nil {
		return err
	}
	provider, options, err := flags.options()
	var signer *verifier.Verifier
	if err == nil {
		signer, err = verifier.New(provider, options)
	}
	if err != nil && (!errors.Is(err, errNoSecret) || flags.variable != "") {
		return err
	}

	c := &checker{
		ctx:      cmd.Context(),
		client:   newPoster(insecure),
		provider: provider,
		settings: options.Settings,
		eventID:  newEventID(),
	}
	now, longAgo := time.Now(), time.Now().AddDate(0, 0, -7)
	forge := func(request *verifier.Request, at time.Time) error {
		provider.Forge(request, at)
		return nil
	}
	c.probe("an unsigned request is refused", address, nil, now, refused)
	c.probe("a forged signature is refused", address, forge, now, refused)
	for _, spelling := range spellings(target.EscapedPath()) {
		respelled := (&url.URL{Scheme: target.Scheme, User: target.User, Host: target.Host}).String() + spelling
		if target.RawQuery != "" {
			respelled += "?" + target.RawQuery
		}
		c.probe("an unsigned request to "+spelling+" is refused", respelled, nil, now, refused)
	}
	// A public key cannot sign.
	canSign := signer != nil && !provider.Unsigned() && signer.SignAsProvider(c.sample(address), now) == nil
	switch hasWindow := provider.Schemes[0].Window > 0; {
	case hasWindow && canSign:
		c.probe(
			"a stale signature is refused",
			address,
			signer.SignAsProvider,
			longAgo,
			func(a *answer) bool { return a.Error == string(verifier.StaleTimestamp) },
		)
	case hasWindow:
		c.probe("a stale forgery is refused", address, forge, longAgo, refused)
	}
	if canSign {
		c.probe(
			"a signed event is accepted",
			address,
			signer.SignAsProvider,
			now,
			func(a *answer) bool { return a.HTTPStatus/100 == 2 && a.Status != "duplicate" },
		)
		if envelope, err := signer.Envelope(
			c.sample(address),
			verifier.Proof{},
		); err == nil && envelope.Keys != nil &&
			!envelope.Synchronous {
			c.probe(
				"its copy is not",
				address,
				signer.SignAsProvider,
				now,
				func(a *answer) bool { return a.Status == "duplicate" || a.Status == "filtered" },
			)
		}
	}
	if c.err != nil {
		return c.err
	}
	return c.conclude(cmd, signer != nil)
}

// refused requires Postern's own answer. The app's refusal would not do: it
// shows that the request got through.
func refused(a *answer) bool {
	return a.RequestID != "" && (a.HTTPStatus == http.StatusUnauthorized || a.HTTPStatus == http.StatusForbidden)
}

// spellings returns other paths that frameworks send to the same code.
func spellings(written string) []string {
	base := strings.TrimSuffix(written, "/")
	if base == "" {
		return []string{"/index.php"}
	}
	all := []string{base, base + "/", strings.ToUpper(base), "/" + base, "/x/.." + base, base + ";x"}
	if path.Ext(base) == ".php" {
		all = append(all, base+"/x")
	} else if !strings.Contains(base, ".php") {
		all = append(all, base+".json", "/index.php"+base)
	}
	return slices.DeleteFunc(all, func(spelling string) bool { return spelling == written })
}

func (c *checker) sample(address string) *verifier.Request {
	request := c.provider.Sample(
		verifier.SampleEvent{ID: c.eventID, Type: checkEventType, Created: time.Now(), Settings: c.settings},
	)
	// The URL may have been given with its token, which only a signed probe is to have.
	request.URL = verifier.HideParameters(address, c.provider.SecretParameters())
	return request
}

func (c *checker) probe(
	name, address string,
	sign func(*verifier.Request, time.Time) error,
	signedAt time.Time,
	passes func(*answer) bool,
) {
	request := c.sample(address)
	if sign != nil && c.err == nil {
		c.err = sign(request, signedAt)
	}
	if c.err != nil {
		return
	}
	var said *answer
	if said, c.err = post(c.ctx, c.client, request); c.err == nil {
		c.findings = append(c.findings, finding{Check: name, Passed: passes(said), Answer: said})
	}
}

func (c *checker) conclude(cmd *cobra.Command, hadSecret bool) error {
	failed := 0
	for _, found := range c.findings {
		if !found.Passed {
			failed++
		}
	}
	result := struct {
		Passed bool      `json:"passed"`
		Checks []finding `json:"checks"`
	}{failed == 0, c.findings}
	err := report(cmd, result, func(out printer) {
		for _, found := range c.findings {
			out.row(map[bool]string{true: "ok", false: "FAIL"}[found.Passed], found.Check, found.Answer.String())
		}
		if !hadSecret {
			out.row("Give the secret to also check that a signed event is accepted once.")
		}
	})
	if err == nil && failed > 0 {
		err = fmt.Errorf("%d of %d checks failed%s", failed, len(c.findings), c.likelyCause())
	}
	return err
}

// likelyCause returns the end of a sentence, or "".
func (c *checker) likelyCause() string {
	failedWith := func(is func(*answer) bool) bool {
		return slices.ContainsFunc(c.findings, func(found finding) bool { return !found.Passed && is(found.Answer) })
	}
	switch {
	case failedWith(func(a *answer) bool { return a.RequestID == "" }):
		return "; an answer in quotes came from something other than Postern"
	case failedWith(func(a *answer) bool { return a.Error == string(verifier.SignatureMismatch) }):
		return "; Postern guards the URL, but the secret that you gave is not the endpoint's"
	default:
		return ""
	}
}
