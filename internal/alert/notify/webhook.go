package notify

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// webhookFormats holds the constructors by format name. A scheme such as ntfy+https selects one explicitly.
var webhookFormats = map[string]func(*url.URL) (sender, error){
	"discord":    newDiscordSender,
	"googlechat": newGoogleChatSender,
	"json":       newJSONSender,
	"ntfy":       newNtfySender,
	"pagerduty":  newPagerDutySender,
	"teams":      newTeamsSender,
}

func newWebhookSender(address *url.URL) (sender, error) {
	format, scheme, hasPrefix := strings.Cut(address.Scheme, "+")
	if !hasPrefix {
		format = detectFormat(address)
		scheme = address.Scheme
	}
	if !isHTTPScheme(scheme) {
		return nil, errors.New("it must begin with https://, http://, smtp:// or smtps://")
	}
	newSender, ok := webhookFormats[format]
	if !ok {
		names := slices.Sorted(maps.Keys(webhookFormats))
		return nil, fmt.Errorf("the format before +%s:// must be one of %s", scheme, strings.Join(names, ", "))
	}
	httpAddress := *address
	httpAddress.Scheme = scheme
	return newSender(&httpAddress)
}

// detectFormat returns the format for a URL as its service issues it.
func detectFormat(address *url.URL) string {
	host := strings.TrimSuffix(strings.ToLower(address.Hostname()), ".")
	isInDomain := func(domains ...string) bool {
		return slices.ContainsFunc(domains, func(domain string) bool { return strings.HasSuffix("."+host, "."+domain) })
	}
	switch {
	case host == "chat.googleapis.com":
		return "googlechat"
	case isInDomain("discord.com", "discordapp.com"):
		return "discord"
	case isInDomain("logic.azure.com", "logic.azure.us", "api.powerplatform.com"):
		return "teams"
	// PagerDuty's other paths include custom event transformers, which accept any JSON.
	case isInDomain("pagerduty.com") && strings.TrimSuffix(address.Path, "/") == "/v2/enqueue":
		return "pagerduty"
	case strings.HasPrefix(host, "ntfy."):
		return "ntfy"
	default:
		return "json"
	}
}
