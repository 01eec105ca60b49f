package notify

import "net/url"

const discordMaxContentLength = 2000

// newDiscordSender adds wait=true, without which Discord reports success for a message that it did not save.
func newDiscordSender(address *url.URL) (sender, error) {
	query := address.Query()
	query.Set("wait", "true")
	address.RawQuery = query.Encode()
	return newJSONSender(address)
}
