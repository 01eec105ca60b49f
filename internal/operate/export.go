package operate

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/http/httputil"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/caddy-postern/postern/internal/backoff"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/textsearch"
)

// The headers that an exported request has beside those of a delivery. They say how to sign it.
const (
	ProviderHeader = "Postern-Provider"
	VariantHeader  = "Postern-Variant"
)

// credentialParameter matches what an app's own check of the URL is likely to look at.
var credentialParameter = regexp.MustCompile(`(?i)([?&][^=&]*(?:token|secret|key|pass|auth|sig|code)[^=&]*=)[^&]*`)

// Export returns the one event that the query names as an HTTP file. It has no credential
// headers, and no signature that Postern could make, so it cannot be sent to the endpoint again.
func (o *Operator) Export(ctx context.Context, query Query) ([]byte, error) {
	record, err := o.loadOne(ctx, query)
	if err != nil {
		return nil, err
	}
	providers, err := o.providers(ctx)
	if err != nil {
		return nil, err
	}
	return httpFile(record, providers[record.Event.Endpoint])
}

func httpFile(record *event.Record, provider string) ([]byte, error) {
	message, header := record.Message, http.Header{}
	maps.Copy(header, message.Header)
	endpoint.SetEventHeaders(header, record.Event)
	header.Set("Content-Length", strconv.Itoa(len(message.Body)))
	header.Set(ProviderHeader, provider)
	if message.Variant != "" {
		header.Set(VariantHeader, message.Variant)
	}
	uri := credentialParameter.ReplaceAllString(cmp.Or(message.OriginalURI, message.URI), "${1}REDACTED")
	head, err := httputil.DumpRequest(
		&http.Request{
			Method:     message.Method,
			RequestURI: uri,
			Host:       message.Host,
			ProtoMajor: 1,
			ProtoMinor: 1,
			Header:     header,
		},
		false,
	)
	return append(head, message.Body...), err
}

// An Exported is one event in a stream of exports.
type Exported struct {
	Seq  uint64 `json:"seq"`
	ID   string `json:"id"`
	Type string `json:"type"`
	// File is what Export gives. If there is none, Error says why.
	File  []byte `json:"file,omitempty"`
	Error string `json:"error,omitempty"`
}

const (
	followInterval = 250 * time.Millisecond
	// lateCommit is how long after a later event an earlier one may still appear, when nodes share a store.
	lateCommit = 2 * time.Second
)

// Newest returns the Seq of the latest event, or zero.
func (o *Operator) Newest(ctx context.Context) (uint64, error) {
	events, err := o.Store.List(ctx, store.Filter{}, 1)
	if len(events) == 0 {
		return 0, err
	}
	return events[0].Seq, nil
}

// CheckQuery refuses one that names an unknown endpoint, target, secret or event.
func (o *Operator) CheckQuery(ctx context.Context, query Query) error {
	err := o.resolve(ctx, &query)
	if err == nil && (query.IDs != nil || query.Seq != 0) {
		_, err = o.named(ctx, query)
	}
	return err
}

// ExportEach exports the events past a Seq that match the query, oldest first. With follow, it then waits
// for new ones until ctx ends. It leaves out duplicates unless the query asks for them.
func (o *Operator) ExportEach(
	ctx context.Context,
	query Query,
	after uint64,
	follow bool,
	send func(Exported) error,
) error {
	providers, err := o.providers(ctx)
	if err = cmp.Or(err, o.resolve(ctx, &query)); err != nil {
		return err
	}
	sent := map[uint64]time.Time{}
	matcher := textsearch.New(query.Text)
	for {
		seqs, err := o.seqsAfter(ctx, query, after)
		if err != nil {
			return err
		}
		for _, seq := range slices.DeleteFunc(seqs, func(seq uint64) bool { return !sent[seq].IsZero() }) {
			record, err := o.Store.Load(ctx, seq)
			if errors.Is(err, store.ErrNotFound) {
				continue
			} else if err != nil {
				return err
			}
			if follow {
				sent[seq] = time.Now()
			}
			if query.Text != "" && record.Message != nil && !matcher.MatchSubstring(extractSearchText(record.Message)) {
				continue
			}
			if err := send(export(record, providers[record.Event.Endpoint])); err != nil {
				return err
			}
		}
		for seq, at := range sent {
			if time.Since(at) > lateCommit {
				after = max(after, seq)
			}
		}
		maps.DeleteFunc(sent, func(seq uint64, _ time.Time) bool { return seq <= after })
		if !follow || !backoff.Sleep(ctx, followInterval) {
			return nil
		}
	}
}

func export(record *event.Record, provider string) Exported {
	exported, err := Exported{Seq: record.Event.Seq, ID: record.Event.ID, Type: record.Event.Type}, missingBody(record)
	if err == nil {
		exported.File, err = httpFile(record, provider)
	}
	if err != nil {
		exported.Error = err.Error()
	}
	return exported
}

// seqsAfter returns those of the matching events, oldest first. It reads bodies only when it starts from the very first.
func (o *Operator) seqsAfter(ctx context.Context, query Query, after uint64) (seqs []uint64, err error) {
	collect := func(evt *event.Event) error {
		if evt.Seq <= after {
			return errEnough
		}
		if state, _ := evt.State(); state != event.Duplicate || query.State != "" || query.IDs != nil {
			seqs = append(seqs, evt.Seq)
		}
		return nil
	}
	if after > 0 {
		// Most polls find nothing, and then cost one row.
		if newest, err := o.Newest(ctx); newest <= after || err != nil {
			return nil, err
		}
		query.Text = ""
	}
	if _, err = o.each(ctx, query, collect); errors.Is(err, errEnough) {
		err = nil
	}
	slices.Sort(seqs)
	return seqs, err
}
