package catchup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/tidwall/sjson"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/atomicfile"
	"github.com/caddy-postern/postern/internal/endpoint"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/monitor"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/verifier"
)

var (
	errUnreadableEntry  = errors.New("an entry in the provider's list of events is not an event")
	errConnectedAccount = errors.New("an entry in the provider's list of events belongs to a connected account")
)

// A fetcher admits the events that a list has and the store lacks.
type fetcher struct {
	*job
	keyScopes []string
	template  *requestTemplate
	// unreadable counts the entries that are not events.
	unreadable int
	// unverified holds the failed webhooks that no secret of the endpoint's signed.
	unverified []unverified
}

type unverified struct {
	at  event.Time
	ids []string
}

// A spooled entry has its body in the spool file.
type spooled struct {
	Entry
	offset int64
	length int
}

func (j *job) fetch(ctx context.Context) error {
	spool, remove, err := atomicfile.Scratch(j.SpoolDir)
	if err != nil {
		return err
	}
	defer remove()
	// Without an address nothing can be admitted, but that matters only if an event is missing.
	template, noAddress := j.template(ctx, j.settings.Address)
	f := &fetcher{job: j, template: cmp.Or(template, new(requestTemplate))}
	f.keyScopes, err = j.Store.GetKeyScopes(ctx, j.Endpoint.Name)
	if err != nil {
		return err
	}
	var missing []spooled
	var size int64
	err = j.eachEntry(ctx, func(entry *Entry) error {
		j.outcome.Listed++
		if isMissing, err := f.isMissing(entry); !isMissing {
			return err
		}
		if _, shortage := j.Store.GetFreeSpace(); shortage != nil {
			return shortage
		}
		length, err := spool.Write(entry.Body)
		entry.Body = nil
		missing, size = append(missing, spooled{*entry, size, length}), size+int64(length)
		return err
	})
	if err != nil {
		return err
	}
	if len(missing) > 0 && noAddress != nil {
		return noAddress
	}
	for i, next := range slices.Backward(missing) {
		next.Body = make([]byte, next.length)
		if _, err = spool.ReadAt(next.Body, next.offset); err == nil {
			err = f.admit(ctx, &next.Entry)
		}
		if err != nil {
			return fmt.Errorf("stopped after admitting %d events: %w", j.outcome.Admitted, err)
		}
		j.request.Progress(len(missing)-i, len(missing))
	}
	if j.outcome.Admitted > 0 && !j.request.DryRun {
		j.Log.Info("events backfilled", zap.Int("count", j.outcome.Admitted))
	}
	f.reportTrouble()
	return nil
}

// isMissing reports whether the entry is to be admitted, and counts it if not.
// It returns ErrScope if the entry shows that the API key is of the other mode.
func (f *fetcher) isMissing(entry *Entry) (bool, error) {
	arrival, ids, err := f.arrival(entry)
	switch {
	case errors.Is(err, ErrScope):
		return false, err
	case errors.Is(err, errConnectedAccount):
		f.outcome.Foreign++
	case err != nil:
		f.unreadable++
		f.comeBackTo(entry.At)
	case arrival == nil:
		f.outcome.Unwanted++
	case f.hasSeen(ids):
		f.outcome.Seen++
	case f.isEarlier(entry.At):
		f.outcome.Earlier++
	case !entry.Signed || f.verifies(entry):
		return true, nil
	case entry.Failed:
		f.unverified = append(f.unverified, unverified{entry.At, ids})
	default:
		f.outcome.Foreign++
	}
	return false, nil
}

// verifies reports whether the provider signed the entry with a secret that the API key belongs with.
func (f *fetcher) verifies(entry *Entry) bool {
	message := f.template.fill(entry)
	proof, err := f.Endpoint.Verifier.Verify(message.Signed(message.Header), entry.At.Std())
	return err == nil && slices.ContainsFunc(proof.Keys, f.owns)
}

// arrival makes an entry into the arrival that its webhook would have been, which is nil
// if no target wants it. It also returns the event's ID, or the IDs of a batch's members.
func (f *fetcher) arrival(entry *Entry) (arrival *event.Arrival, ids []string, err error) {
	message := f.template.fill(entry)
	f.Endpoint.Verifier.Unsign(message.Header, message.Variant)
	verified, err := f.Endpoint.Reread(
		&event.Record{Event: &event.Event{Secrets: endpoint.Refs(f.Keys())}, Message: message},
	)
	// An event with no ID would be admitted again by every backfill.
	if err != nil || verified.Envelope.MissingID || entry.At == 0 {
		return nil, nil, errUnreadableEntry
	}
	if err := f.checkScope(verified.Envelope); err != nil {
		return nil, nil, err
	}
	verified.Destination.OnePath = f.Endpoint.Path != ""
	evt := f.Endpoint.NewEvent(verified, f.keyScopes)
	evt.Backfilled, evt.Created, evt.Identity.Destination = true, cmp.Or(evt.Created, entry.At), f.template.destination
	if ids = verified.Envelope.MemberIDs; ids == nil {
		ids = []string{evt.ID}
	}
	f.Endpoint.Route(evt, verified, false)
	if verified.Envelope.Synchronous || evt.Skipped != nil {
		return nil, ids, nil
	}
	return &event.Arrival{Event: evt, Message: message}, ids, nil
}

// checkScope returns an error unless a listed event has the job's scope, or the job has none.
func (f *fetcher) checkScope(envelope *verifier.Envelope) error {
	switch scope := ReadScope(f.Endpoint.Verifier.Provider(), envelope); {
	case f.scope == 0:
		return nil
	case scope == 0:
		return errUnreadableEntry
	case scope.Has(store.LiveConnect | store.TestConnect):
		return errConnectedAccount
	default:
		return f.checkKeyMode(scope)
	}
}

// dropSeenMembers takes out of a batch the events that came in other batches, so that the app does not get them twice.
func (f *fetcher) dropSeenMembers(entry *Entry, ids []string) (err error) {
	for i, id := range slices.Backward(ids) {
		if f.seen[id] && err == nil {
			entry.Body, err = sjson.DeleteBytes(
				entry.Body,
				fmt.Sprint(f.Endpoint.Verifier.Provider().Fields.Members, ".", i),
			)
		}
	}
	return err
}

func (f *fetcher) admit(ctx context.Context, entry *Entry) error {
	arrival, ids, err := f.arrival(entry)
	if err != nil {
		return err
	}
	// A list can have an event more than once.
	if f.hasSeen(ids) {
		f.outcome.Seen++
		return nil
	}
	if slices.ContainsFunc(ids, func(id string) bool { return f.seen[id] }) {
		if err = f.dropSeenMembers(entry, ids); err == nil {
			arrival, ids, err = f.arrival(entry)
		}
	}
	switch {
	case err != nil:
		return err
	case arrival == nil:
		f.outcome.Unwanted++
		return nil
	case f.request.DryRun:
		f.see(ids)
		f.outcome.Admitted++
		return nil
	}

	switch admission, err := f.Store.Admit(ctx, arrival); {
	case errors.Is(err, store.ErrInFlight):
		// Its webhook is with the app, which may yet fail it.
		f.outcome.Seen++
		f.comeBackTo(entry.At)
	case err != nil:
		return err
	case admission.Event.Copies > 0:
		// Its webhook came while the list was being read.
		f.outcome.Seen++
	case admission.Verdict != event.VerdictAccepted:
		f.outcome.Duplicates++
	default:
		f.outcome.Admitted++
		f.Monitor.Request(&monitor.Request{Outcome: monitor.Backfilled, Event: arrival.Event})
	}
	f.see(ids)
	return nil
}

// reportTrouble comes last, because a webhook that failed at another of
// the account's URLs does not matter once its events are here.
func (f *fetcher) reportTrouble() {
	lost := slices.DeleteFunc(
		slices.Clone(f.unverified),
		func(webhook unverified) bool { return f.hasSeen(webhook.ids) },
	)
	f.outcome.Foreign += len(f.unverified) - len(lost)
	f.outcome.Missing = len(lost) + f.unreadable
	for _, webhook := range lost {
		f.comeBackTo(webhook.at)
	}
	if len(lost) > 0 {
		f.trouble = append(
			f.trouble,
			fmt.Sprintf("no secret of the endpoint's signed %s whose events never arrived; if the secret has changed "+
				"since %s, add the old one under the same label", english.Plural(len(lost), "failed webhook", ""), lost[len(lost)-1].at.Std().Format(time.RFC3339)),
		)
	}
	if f.unreadable > 0 {
		f.trouble = append(
			f.trouble,
			"the provider's list has "+english.Plural(f.unreadable, "entry", "entries")+" with no readable event",
		)
	}
}
