package event

import (
	"slices"

	"github.com/caddy-postern/postern/dedupe"
)

// An Arrival is a verified request on its way into a store.
type Arrival struct {
	// Event is filtered, or its deliveries are pending, except one that the app took inline.
	Event   *Event
	Message *Message
	// Reply is the start of the app's answer to an inline attempt.
	Reply []byte
}

// A Verdict is what the sender is told about an arrival that was taken.
type Verdict string

// The verdicts.
const (
	VerdictAccepted  Verdict = "accepted"
	VerdictDuplicate Verdict = "duplicate"
	VerdictFiltered  Verdict = "filtered"
)

// An Admission is the result of an arrival.
type Admission struct {
	Verdict Verdict
	// Event is as it was written: a new one, or the original of a copy. Callers must not change it.
	Event *Event
}

// A Decision tells a store what to write for an arrival. An event whose Seq is zero is new.
type Decision struct {
	Admission
	// StoreMessage is whether the arrival's message and reply become the event's.
	StoreMessage bool
	// Keys must lead to the event from now on.
	Keys []dedupe.Key
	// Started lists the targets whose delivery the arrival begins or revives.
	Started []string
}

// Queues reports whether the decision would have the arrival delivered, which must
// not happen while another copy of it is reserved.
func (d *Decision) Queues(arrival *Event) bool {
	return len(d.Started) > 0 && !arrival.wasTakenInline()
}

// GoesInline reports whether the default target is to get the arrival, so that it may be reserved.
func (d *Decision) GoesInline() bool { return slices.Contains(d.Started, DefaultTarget) }

// A Finder returns the event that key leads to, or nil.
type Finder func(key dedupe.Key) (*Event, error)

// Entry returns the event as the duplicate rules see it.
func (e *Event) Entry() *dedupe.Entry {
	return &dedupe.Entry{
		Seq: e.Seq, ID: e.ID, ObjectID: e.ObjectID, Created: e.Created.Std(), Received: e.Received.Std(),
		Identity: e.Identity, Secrets: e.Secrets, Backfilled: e.Backfilled,
		Skipped: e.Skipped != nil, Undelivered: e.isUndelivered(), Taken: e.wasTakenInline(),
	}
}

// An entryFinder adapts a Finder to the duplicate rules, and keeps the events that it found.
type entryFinder struct {
	finder Finder
	found  []*Event
}

func (f *entryFinder) find(key dedupe.Key) (*dedupe.Entry, error) {
	found, err := f.finder(key)
	if found == nil || err != nil {
		return nil, err
	}
	f.found = append(f.found, found)
	return found.Entry(), nil
}

func (f *entryFinder) getEvent(entry *dedupe.Entry) *Event {
	return f.found[slices.IndexFunc(f.found, func(e *Event) bool { return e.Seq == entry.Seq })]
}

// Admit decides what an arrival changes. A store calls it inside the transaction that
// writes the result. It changes neither the arrival nor what find returns.
func Admit(arrival *Event, find Finder) (Decision, error) {
	entries := &entryFinder{finder: find}
	duplicate, err := dedupe.Decide(arrival.Entry(), entries.find)
	if err != nil {
		return Decision{}, err
	}
	if duplicate.Original != nil {
		return admitCopy(arrival, entries.getEvent(duplicate.Original).Clone(), &duplicate)
	}

	added := arrival.Clone()
	added.HasBody = true
	added.setIdentity(duplicate.Identity)
	decision := Decision{Admission: Admission{VerdictAccepted, added}, StoreMessage: true, Keys: duplicate.Keys}
	switch {
	case added.Skipped != nil:
		decision.Verdict = VerdictFiltered
	case duplicate.RepeatReason != "":
		added.Skip(Duplicate, duplicate.RepeatReason, added.Received)
		decision.Verdict = VerdictDuplicate
	}
	for i := range added.Deliveries {
		decision.Started = append(decision.Started, added.Deliveries[i].Target)
	}
	return decision, nil
}

func (e *Event) setIdentity(identity dedupe.Identity) {
	e.Identity = identity
	e.Identity.Former = nil // it is not stored
}

func admitCopy(arrival, original *Event, duplicate *dedupe.Decision) (Decision, error) {
	original.Copies++
	decision := Decision{Admission: Admission{VerdictDuplicate, original}}
	if !arrival.Backfilled {
		decision.Started = original.revive(arrival)
	}
	if decision.Started == nil {
		original.History.Add(Step{At: arrival.Received, Kind: StepCopy})
		if original.Has("", Filtered) {
			decision.Verdict = VerdictFiltered
		}
		mapping := duplicate.KeepOriginal()
		original.setIdentity(mapping.Identity)
		decision.Keys = mapping.Keys
		return decision, nil
	}

	// The resend brings an intact body and the secret that is in use now.
	mapping, err := duplicate.ReplaceOriginal()
	original.setIdentity(mapping.Identity)
	original.Secrets, original.HasBody, original.Backfilled = arrival.Secrets, true, false
	decision.Verdict, decision.StoreMessage, decision.Keys = VerdictAccepted, true, mapping.Keys
	return decision, err
}

// Import returns the event to add for a record from a backup, and the keys to lead to
// it. It returns nil if the store has the event, since what the store knows is newer.
func Import(record *Record, find Finder) (*Event, []dedupe.Key, error) {
	entries := &entryFinder{finder: find}
	if stored, err := dedupe.IsStored(record.Event.Entry(), entries.find); stored || err != nil {
		return nil, nil, err
	}
	added := record.Event.Clone()
	bodyLost := added.HasBody && record.Message == nil
	for i := range added.Deliveries {
		delivery := &added.Deliveries[i]
		if bodyLost && delivery.State == Pending {
			delivery.Conclude(Dead, record.Damage, 0)
		}
		delivery.Unhold() // this config may have its secret
	}
	added.HasBody = added.HasBody && !bodyLost
	mapping, err := dedupe.RestoreMapping(added.Entry(), entries.find)
	added.setIdentity(mapping.Identity)
	return added, mapping.Keys, err
}

// RestoreKeys returns the keys that must lead to a stored event, for an index that is being rebuilt.
func (e *Event) RestoreKeys(find Finder) ([]dedupe.Key, error) {
	mapping, err := dedupe.RestoreMapping(e.Entry(), (&entryFinder{finder: find}).find)
	return mapping.Keys, err
}
