package posterncaddy

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddy-postern/postern/internal/iplist"
	"github.com/caddy-postern/postern/verifier"
)

func parseRanges(ranges []string) (prefixes []netip.Prefix, err error) {
	for _, text := range ranges {
		expanded := []string{text}
		switch text {
		case "private_ranges":
			expanded = caddyhttp.PrivateRangesCIDR()
		case published:
			continue
		}
		for _, text := range expanded {
			prefix, err := caddyhttp.CIDRExpressionToPrefix(text)
			if err != nil {
				return nil, fmt.Errorf("%q is neither an address nor a range such as 192.0.2.0/24", text)
			}
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes, nil
}

// limitsAddresses reports whether there are ranges and none of them is the whole internet.
func limitsAddresses(ranges []string) bool {
	prefixes, _ := parseRanges(ranges) // a mistake in them is reported by itself
	return len(ranges) > 0 &&
		!slices.ContainsFunc(prefixes, func(prefix netip.Prefix) bool { return prefix.Bits() == 0 })
}

// allowIP returns nil, which allows every address, for no ranges.
func (a *App) allowIP(ranges []string, provider *verifier.Provider) (func(netip.Addr) bool, error) {
	prefixes, err := parseRanges(ranges)
	if len(ranges) == 0 || err != nil {
		return nil, err
	}
	var list *iplist.List
	if slices.Contains(ranges, published) {
		if list = a.published[provider.Name]; list == nil {
			file := filepath.Join(caddy.AppDataDir(), "postern-addresses", provider.Name+".json")
			if list, err = iplist.New(provider.Addresses, file, a.log); err != nil {
				return nil, err
			}
			a.published[provider.Name], a.config.Jobs = list, append(a.config.Jobs, list.Run)
		}
	}
	return func(client netip.Addr) bool {
		return (list != nil && list.Contains(client)) ||
			slices.ContainsFunc(prefixes, func(allowed netip.Prefix) bool { return allowed.Contains(client) })
	}, nil
}
