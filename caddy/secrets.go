package posterncaddy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/secretvalue"
	"github.com/caddy-postern/postern/verifier"
)

// newVerifier names option in its errors. It also returns the options that it was made with.
func (c *Config) newVerifier(
	provider *verifier.Provider,
	option string,
	secrets []Secret,
	log *zap.Logger,
) (_ *verifier.Verifier, options verifier.Options, err error) {
	options.OrderBy = c.OrderBy
	if isOff(c.OrderBy) {
		options.OrderBy = []string{}
	}
	if options.Settings, err = c.resolveSettings(provider, log); err != nil {
		return nil, options, err
	}
	if c.Tolerance != nil {
		options.Tolerance = time.Duration(*c.Tolerance)
	}
	for i, secret := range secrets {
		value, err := resolveSecret(secret.Value, secret.Source, log)
		if err != nil {
			return nil, options, fmt.Errorf("%s %d%s: %w", option, i+1, secret.Source.inBrackets(), err)
		}
		options.Secrets = append(options.Secrets, verifier.Secret{Value: value, Label: secret.Label})
	}
	checker, err := verifier.New(provider, options)
	if bad, ok := errors.AsType[*verifier.SecretError](err); ok {
		return nil, options, fmt.Errorf(
			"%s %d%s: %w",
			option,
			bad.Index+1,
			secrets[bad.Index].Source.inBrackets(),
			bad.Err,
		)
	}
	return checker, options, err
}

func (c *Config) resolveSettings(provider *verifier.Provider, log *zap.Logger) (map[string][]string, error) {
	resolved := map[string][]string{}
	for _, setting := range provider.Settings {
		for _, value := range c.Settings[setting.Name] {
			if setting.Secret || secretPlaceholder.MatchString(value) {
				var err error
				if value, err = resolveSecret(value, c.Source, log); err != nil {
					return nil, fmt.Errorf("%s: %w", setting.Name, err)
				}
			}
			resolved[setting.Name] = append(resolved[setting.Name], value)
		}
	}
	return resolved, nil
}

var (
	secretPlaceholder = regexp.MustCompile(`\{(env|file)\.([^{}]+)\}`)
	// shellVariable is how a shell, Compose or Windows writes a variable. Caddy leaves it as it
	// is, and the endpoint would then refuse real requests and accept anyone who guesses the name.
	shellVariable = regexp.MustCompile(
		`\$\{[A-Za-z_][\w.]*(:?[-?][^}]*)?\}|^\$\{file\.|^\$[A-Z][A-Z\d]*_\w+$|^%[A-Z][A-Z\d]*_\w+%$`,
	)
)

// resolveSecret expands {env.*} and {file.*} once. Other braces are part of the
// secret, and no error quotes it.
func resolveSecret(written string, source Source, log *zap.Logger) (value string, err error) {
	written, err = secretvalue.Parse(written)
	if err != nil {
		return "", err
	}
	if shellVariable.MatchString(written) {
		//nolint:staticcheck // Caddy is a name
		return "", errors.New("Caddy does not expand ${NAME}, $NAME or %NAME%; write {env.NAME}")
	}
	if !secretPlaceholder.MatchString(written) {
		if strings.HasPrefix(written, "{") && strings.HasSuffix(written, "}") {
			return "", errors.New("the only placeholders that work here are {env.NAME} and {file./path}")
		}
		log.Warn(
			"a secret is written into the config, where config dumps show it; use {env.*} or {file.*}",
			zap.String("source", string(source)),
		)
		return written, nil
	}
	value = secretPlaceholder.ReplaceAllStringFunc(written, func(placeholder string) string {
		expanded, expandErr := expand(placeholder)
		err = cmp.Or(err, expandErr)
		return expanded
	})
	return value, err
}

func expand(placeholder string) (value string, err error) {
	parts := secretPlaceholder.FindStringSubmatch(placeholder)
	if parts[1] == "env" {
		value, err = secretvalue.ReadEnv(parts[2])
	} else {
		value, err = secretvalue.ReadFile(parts[2])
	}
	value = strings.TrimSpace(value)
	switch {
	case errors.Is(err, secretvalue.ErrUnset):
		return "", fmt.Errorf("%s is unset or empty; set it for the Caddy process, or pass --envfile", placeholder)
	case err != nil:
		return "", fmt.Errorf("%s: %w", placeholder, err)
	case shellVariable.FindString(value) == value:
		return "", fmt.Errorf(
			"%s holds the name of a variable and not its value; whatever set it did not expand that",
			placeholder,
		)
	}
	return value, nil
}
