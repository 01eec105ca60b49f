package catchup

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"strings"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// ErrNoAddress means that nothing says at which URL the app expects its events.
var ErrNoAddress = errors.New("the URL for backfilled events is unknown, because the endpoint has no stored request " +
	"to take it from; set public_url to the whole URL, with any query")

// latestRequest returns the newest event that the filter matches, if it still has its body.
func latestRequest(ctx context.Context, eventStore store.Archive, filter store.Filter) (*event.Record, error) {
	latest, err := eventStore.List(ctx, filter, 1)
	if err != nil || len(latest) == 0 || !latest[0].HasBody {
		return nil, err
	}
	record, err := eventStore.Load(ctx, latest[0].Seq)
	if err != nil || record.Message == nil {
		return nil, err
	}
	return record, nil
}

// NoteAddress saves where the latest of the matching events came to, so that a
// backfill still knows once that event's body has expired.
func NoteAddress(ctx context.Context, eventStore store.Store, filter store.Filter, known event.Address) error {
	latest, err := latestRequest(ctx, eventStore, filter)
	if latest == nil || latest.Message.Address() == known {
		return err
	}
	return eventStore.Configure(
		ctx,
		filter.Endpoint,
		func(stored *store.Settings) { stored.Address = latest.Message.Address() },
	)
}

// A requestTemplate is how backfilled events reach the app.
type requestTemplate struct {
	// message has no body.
	message event.Message
	// destination is the Identity's, or zero if it is unknown.
	destination uint64
}

func (b *Backfiller) template(ctx context.Context, saved event.Address) (*requestTemplate, error) {
	latest, err := latestRequest(ctx, b.Store, store.Filter{Endpoint: b.Endpoint.Name, Secret: b.Label})
	made := &requestTemplate{message: event.Message{Method: http.MethodPost, RemoteAddr: "127.0.0.1:0"}}
	message, public := &made.message, b.PublicURL
	switch {
	case err != nil:
		return nil, err
	case latest != nil:
		*message, made.destination = *latest.Message, latest.Event.Identity.Destination
		// The other headers belong to that one request.
		maps.DeleteFunc(message.Header, func(name string, _ []string) bool {
			return name != "User-Agent" && !strings.HasPrefix(name, "X-Forwarded-")
		})
		message.Body, message.Variant = nil, ""
	case saved.Host != "" && (!saved.HadQuery || (public != nil && public.RawQuery != "")):
		var query string
		if saved.HadQuery {
			query = "?" + public.RawQuery
		}
		message.TLS, message.Host, message.URI = saved.TLS, saved.Host, saved.Path+query
		if saved.OriginalPath != "" {
			message.OriginalURI = saved.OriginalPath + query
		}
	case saved.Host == "" && public != nil:
		message.TLS, message.Host, message.URI = public.Scheme == "https", public.Host, public.RequestURI()
	default:
		// Without its query, a URL such as WooCommerce's is the home page, which answers 200.
		return nil, ErrNoAddress
	}
	message.AnyPath = b.Endpoint.Path == ""
	return made, nil
}

// fill returns the message that carries an entry.
func (t *requestTemplate) fill(entry *Entry) *event.Message {
	message := t.message
	message.Header, message.Body = http.Header{}, entry.Body
	maps.Copy(message.Header, t.message.Header)
	maps.Copy(message.Header, entry.Header)
	return &message
}
