package posterncaddy

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/caddy-postern/postern/internal/operate"
)

// beginStream returns a context that ends when the client leaves or the admin endpoint is replaced,
// which every reload does and which would otherwise wait for the stream.
func (c adminCall) beginStream(position uint64) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(c.r.Context())
	if server, ok := ctx.Value(http.ServerContextKey).(*http.Server); ok {
		server.RegisterOnShutdown(cancel)
	}
	c.w.Header().Set("Content-Type", "application/x-ndjson")
	c.w.Header().Set(operate.PositionHeader, strconv.FormatUint(position, 10))
	return ctx, cancel
}

func (c adminCall) tail() error {
	endpoint, target := c.r.Form.Get("endpoint"), c.r.Form.Get("target")
	if endpoint != "" {
		if err := c.CheckEndpoint(c.r.Context(), endpoint); err != nil {
			return err
		}
	}
	position, err := strconv.ParseUint(c.r.Form.Get("after"), 10, 64)
	if err != nil {
		position = c.Monitor.Feed.Position()
	}
	ctx, cancel := c.beginStream(position)
	defer cancel()

	lines := json.NewEncoder(c.w)
	for http.NewResponseController(c.w).Flush() == nil {
		activities := c.Monitor.Feed.After(ctx, position)
		if activities == nil {
			break
		}
		for _, activity := range activities {
			position = activity.Position
			if (endpoint == "" || endpoint == activity.Endpoint) && (target == "" || target == activity.Target) {
				_ = lines.Encode(activity) // the next flush fails too
			}
		}
	}
	return nil
}

// exports streams lines of operate.Exported: past events if the query names them or has
// since, and new ones otherwise or with follow. An empty line of JSON marks the end.
func (c adminCall) exports() error {
	query, err := operate.ParseQuery(c.r.Form, "after", "follow")
	if err == nil {
		err = c.CheckQuery(c.r.Context(), query)
	}
	past := query.Since != 0 || query.IDs != nil || query.Seq != 0
	after, unset := strconv.ParseUint(c.r.Form.Get("after"), 10, 64)
	if err == nil && unset != nil && !past {
		after, err = c.Newest(c.r.Context())
	}
	if err != nil {
		return err
	}
	ctx, cancel := c.beginStream(after)
	defer cancel()
	lines, response := json.NewEncoder(c.w), http.NewResponseController(c.w)
	_ = response.Flush() // a client that has gone ends ctx
	err = c.ExportEach(ctx, query, after, !past || c.r.Form.Has("follow"), func(event operate.Exported) error {
		return cmp.Or(lines.Encode(event), response.Flush(), ctx.Err())
	})
	if err == nil && ctx.Err() == nil {
		return lines.Encode(operate.Exported{})
	}
	return nil // the client asks again, and then learns of any lasting error
}
