package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	posterncaddy "github.com/caddy-postern/postern/caddy"
	"github.com/caddy-postern/postern/internal/secretvalue"
	"github.com/caddy-postern/postern/verifier"
)

var errNoSecret = errors.New("no secret")

// secretFlags choose a provider and its secret. No flag takes the secret
// itself, which would show in the process list and the shell's history.
type secretFlags struct {
	name, variable, file string
	lines                []string
}

func (f *secretFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.name, "provider", "stripe", "The provider whose scheme is used")
	cmd.Flags().StringArrayVarP(
		&f.lines,
		"option",
		"o",
		nil,
		"One of the provider's own options, as its line in a Caddyfile; repeatable",
	)
	cmd.Flags().StringVar(
		&f.variable,
		"secret-env",
		"",
		"The variable that holds the secret (default <PROVIDER>_WEBHOOK_SECRET)",
	)
	cmd.Flags().StringVar(&f.file, "secret-file", "", "The file that holds the secret")
	cmd.MarkFlagsMutuallyExclusive("secret-env", "secret-file")
}

// read returns the secret with any whitespace around it.
func (f *secretFlags) read() (string, error) {
	if f.file != "" {
		secret, err := secretvalue.ReadFile(f.file)
		if err != nil {
			return "", fmt.Errorf("--secret-file %s: %w", f.file, err)
		}
		return secret, nil
	}
	name := cmp.Or(f.variable, strings.ToUpper(strings.ReplaceAll(f.name, "-", "_"))+"_WEBHOOK_SECRET")
	secret, err := secretvalue.ReadEnv(name)
	if errors.Is(err, secretvalue.ErrUnset) {
		return "", fmt.Errorf("%w: set %s, or give --secret-env or --secret-file", errNoSecret, name)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return secret, nil
}

// options returns the provider and what a verifier needs. With errNoSecret, all else is there.
func (f *secretFlags) options() (*verifier.Provider, verifier.Options, error) {
	provider, settings, err := posterncaddy.ParseProvider(f.name, f.lines)
	if err != nil {
		return nil, verifier.Options{}, err
	}
	if provider.Unsigned() {
		return provider, verifier.Options{}, nil
	}
	secret, err := f.read()
	return provider, verifier.Options{Settings: settings, Secrets: []verifier.Secret{{Value: secret}}}, err
}
