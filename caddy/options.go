package posterncaddy

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/dustin/go-humanize"

	"github.com/caddy-postern/postern/internal/suggest"
)

// An option reads the rest of its line in a Caddyfile block.
type option func(*caddyfile.Dispenser) error

func sourceOf(d *caddyfile.Dispenser) Source { return Source(d.File() + ":" + strconv.Itoa(d.Line())) }

func errorAt(place caddyfile.Token, err error) error {
	d := caddyfile.NewDispenser([]caddyfile.Token{place})
	d.Next()
	return d.WrapErr(err)
}

// A placedError comes from an inner block, and names its line already.
type placedError struct{ error }

// parseBlock reads a block of options, and returns where each was last written.
func parseBlock(
	d *caddyfile.Dispenser,
	options map[string]option,
	repeatable ...string,
) (map[string]caddyfile.Token, error) {
	places := map[string]caddyfile.Token{}
	for nesting := d.Nesting(); d.NextBlock(nesting); {
		name, place := d.Val(), d.Token()
		parse, known := options[name]
		if !known {
			return nil, d.Errf(
				"unknown option %s; %s",
				quoteOption(name),
				suggest.Among(name, slices.Sorted(maps.Keys(options))),
			)
		}
		if _, repeated := places[name]; repeated && !slices.Contains(repeatable, name) {
			return nil, d.Errf("%s is given twice; remove one", name)
		}
		places[name] = place
		err := parse(d)
		if inner, placed := errors.AsType[placedError](err); placed {
			return nil, inner.error
		} else if err != nil {
			return nil, errorAt(place, &configError{name, err})
		}
	}
	return places, nil
}

// quoteOption hides a long word, which may be a secret that slipped onto its own line.
func quoteOption(name string) string {
	if len(name) > 20 || strings.HasPrefix(name, "whsec_") {
		return "(not shown, as it may be a secret)"
	}
	return strconv.Quote(name)
}

// one is an option with exactly one argument.
func one[T any](into *T, parse func(string) (T, error)) option {
	return func(d *caddyfile.Dispenser) (err error) {
		var text string
		if !d.AllArgs(&text) {
			return errors.New("it takes exactly one value")
		}
		*into, err = parse(text)
		return err
	}
}

// flag is an option with no argument.
func flag(into *bool) option {
	return func(d *caddyfile.Dispenser) error {
		*into = true
		if d.NextArg() {
			return errors.New("it takes no value; to turn it off, remove it")
		}
		return nil
	}
}

// list is an option with one or more arguments.
func list[T any](into *[]T, parse func(string) (T, error)) option {
	return func(d *caddyfile.Dispenser) error {
		texts := d.RemainingArgs()
		if len(texts) == 0 {
			return errors.New("it takes one or more values, on the same line")
		}
		for _, text := range texts {
			value, err := parse(text)
			if err != nil {
				return err
			}
			*into = append(*into, value)
		}
		return nil
	}
}

// someOrAll reads a list, in which no values stand for all.
func someOrAll(into *[]string) option {
	return func(d *caddyfile.Dispenser) error {
		if *into = d.RemainingArgs(); len(*into) == 0 {
			*into = []string{"*"}
		}
		return nil
	}
}

func pointer[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		value, err := parse(text)
		return &value, err
	}
}

func parseText(text string) (string, error) { return text, nil }

func parseBool(text string) (bool, error) {
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%q is neither true nor false", text)
	}
	return value, nil
}

func parseCount(text string) (int, error) {
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 {
		return 0, fmt.Errorf("%q is not a whole number above zero", text)
	}
	return count, nil
}

func parseSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > math.MaxInt64 {
		return 0, fmt.Errorf("%q is not a size such as 10MiB", text)
	}
	return int64(size), nil
}

func parseDuration(text string) (caddy.Duration, error) {
	duration, err := caddy.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration such as 30s, 5m or 7d", text)
	}
	return caddy.Duration(duration), nil
}

// parsePositiveDuration refuses zero, which in the JSON config means the default.
func parsePositiveDuration(text string) (caddy.Duration, error) {
	duration, err := parseDuration(text)
	if err == nil && duration <= 0 {
		err = errors.New("it must be more than zero")
	}
	return duration, err
}
