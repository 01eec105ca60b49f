// Package dedupe decides whether two webhook events are the same. It derives each event's
// duplicate keys, and applies the duplicate rules to what those keys lead to. It does no I/O.
//
// Keys and the numbers in cbor tags are stored on disk, so they never change.
package dedupe

import (
	"errors"
	"slices"
	"time"
)

// twinWindow is how far apart in creation two reports of one change may be.
const twinWindow = time.Minute

// ErrTokenReused means that a signature which covers no body has come with a second one.
var ErrTokenReused = errors.New("the signature's token was already used with another body")

// An Entry is what the duplicate rules need to know about an event.
type Entry struct {
	// Seq is the caller's number for a stored event. It is zero for an arrival.
	Seq               uint64
	ID, ObjectID      string
	Created, Received time.Time
	Identity          Identity
	// Secrets are those that verified the event.
	Secrets []SecretRef
	// Backfilled marks an event that was fetched from the provider's API.
	Backfilled bool
	// Skipped marks an event that goes to no target.
	Skipped bool
	// Undelivered marks one that some target will not get unless someone acts: it is filtered, dead or held.
	Undelivered bool
	// Taken marks an arrival that the app has already taken inline.
	Taken bool
}

// A SecretRef identifies a secret without holding it.
type SecretRef struct {
	_           struct{} `cbor:",toarray"`
	Fingerprint string
	Label       string
}

// A Finder returns the event that key leads to, or nil.
type Finder func(key Key) (*Entry, error)

// A Mapping is what a caller stores for an event.
type Mapping struct {
	// Identity replaces the event's.
	Identity Identity
	// Keys must lead to the event from now on.
	Keys []Key
}

// A Decision says whether an arrival repeats a stored event.
type Decision struct {
	// Original is the stored event of which the arrival is a copy, or nil. If it is
	// set, the caller chooses between KeepOriginal and ReplaceOriginal.
	Original *Entry
	// RepeatReason, for an arrival with a new ID, says which earlier event it repeats. It is empty if none.
	RepeatReason string
	// Mapping is for an arrival with a new ID.
	Mapping

	lookup *lookup
}

// Decide applies the duplicate rules to an arrival. It changes neither the arrival nor what find returns.
func Decide(arrival *Entry, find Finder) (Decision, error) {
	if err := checkToken(arrival.Identity, find); err != nil {
		return Decision{}, err
	}
	find = arrival.Identity.Former.extendFinder(find)
	keys := &lookup{entry: arrival, finder: find}
	original, err := findOriginal(arrival, keys)
	if original == nil && err == nil {
		original, err = findInAnotherVersion(arrival, find)
	}
	if original != nil || err != nil {
		return Decision{Original: original, lookup: keys}, err
	}

	reason, err := findRepeatedChange(arrival, keys)
	if err != nil {
		return Decision{}, err
	}
	identity := arrival.Identity
	// An event that is not to be delivered must not take the Once key.
	switch {
	case arrival.Skipped:
		return Decision{Mapping: keys.buildMapping(identity, identity.Object)}, nil
	case reason != "" && !arrival.Taken:
		return Decision{RepeatReason: reason, Mapping: keys.buildMapping(identity, identity.Object)}, nil
	default:
		return Decision{Mapping: keys.buildMapping(identity, identity.Object, identity.Once)}, nil
	}
}

// KeepOriginal returns the original's mapping when the copy is dropped.
func (d *Decision) KeepOriginal() Mapping {
	mapping := Mapping{Identity: d.Original.Identity}
	// A resend after a rotation can be captured too.
	if !d.lookup.entry.sharesSecretWith(d.Original) {
		mapping.Keys = d.lookup.addAliases(&mapping.Identity)
	}
	return mapping
}

// ReplaceOriginal returns the original's mapping when it takes over the copy's body and secrets.
func (d *Decision) ReplaceOriginal() (Mapping, error) {
	replacement := *d.lookup.entry
	// The destination stays, since keys that are made from it lead to the event.
	identity := &replacement.Identity
	identity.Destination, identity.Aliases = d.Original.Identity.Destination, d.Original.Identity.Aliases
	keys := &lookup{entry: &replacement, finder: d.lookup.finder}
	err := keys.findAll(withKeys(identity.IDs, identity.Once))
	return keys.buildMapping(*identity, identity.Once), err
}

func checkToken(identity Identity, find Finder) error {
	if identity.Token == (Key{}) {
		return nil
	}
	user, err := find(identity.Token)
	if user != nil && user.Identity.Body != identity.Body {
		return ErrTokenReused
	}
	return err
}

// findOriginal returns the event that already stands for all of the arrival's IDs.
func findOriginal(arrival *Entry, keys *lookup) (original *Entry, err error) {
	allKnown := true
	for _, key := range arrival.Identity.IDs {
		found, err := keys.find(key)
		if err != nil {
			return nil, err
		}
		// Reviving a batch with other members would replace and so lose them.
		if found == nil || (found.Undelivered && !slices.Equal(found.Identity.IDs, arrival.Identity.IDs)) {
			allKnown = false
		}
		original = found
	}
	if !allKnown {
		return keys.findByAlias()
	}
	return original, nil
}

// findInAnotherVersion pairs a backfilled event with its webhook. The API renders
// an event in the version of its creation, which may not be the endpoint's.
func findInAnotherVersion(arrival *Entry, find Finder) (*Entry, error) {
	if arrival.Identity.AnyVersion == (Key{}) {
		return nil, nil
	}
	found, err := find(arrival.Identity.AnyVersion)
	if found == nil || (!found.Backfilled && !arrival.Backfilled) || !sameDestination(found, arrival) {
		return nil, err
	}
	return found, nil
}

// findRepeatedChange says why an event with a new ID repeats an earlier one, or returns "".
func findRepeatedChange(arrival *Entry, keys *lookup) (reason string, err error) {
	if key := arrival.Identity.Object; key != (Key{}) {
		previous, err := keys.find(key)
		if err != nil {
			return "", err
		}
		if previous != nil && !previous.Undelivered && previous.Identity.Change == arrival.Identity.Change &&
			!arrival.Created.IsZero() && arrival.Created.Sub(previous.Created).Abs() <= twinWindow {
			reason = "twin of " + previous.ID
		}
	}
	if key := arrival.Identity.Once; key != (Key{}) {
		switch first, err := keys.find(key); {
		case first == nil || first.Undelivered:
			return reason, err
		case arrival.ObjectID == "":
			return "same event as " + first.ID, nil
		default:
			return "same object and type as " + first.ID, nil
		}
	}
	return reason, nil
}
