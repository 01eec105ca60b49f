package store

import (
	"context"
	"maps"
	"slices"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/glob"
)

// A Filter selects the events that meet all of its fields. A zero field selects every event.
type Filter struct {
	Endpoint string
	// Target and State must both hold for one of the event's deliveries.
	Target string
	State  event.State
	ID     string
	// Type may hold wildcards.
	Type string
	// Object is the event's object, or one of its related IDs.
	Object string
	// AnyObject, if set, holds objects of which the event's own must be one.
	AnyObject *ObjectSet
	// Secret is the fingerprint or the label of a secret that verified the event.
	Secret string
	// Since and Until bound when it was received; Until is exclusive.
	Since, Until event.Time
	// Before is an exclusive bound on Seq, for paging.
	Before uint64
}

// An ObjectSet is a set of object IDs.
type ObjectSet map[string]bool

// maxIndexedObjects is where looking each object up costs more than reading every event.
const maxIndexedObjects = 2000

// Terms returns those of which a matching event has at least one, or nil if
// there are too many for an index to help.
func (s *ObjectSet) Terms() []string {
	if s == nil || len(*s) > maxIndexedObjects {
		return nil
	}
	return terms(nil, slices.Collect(maps.Keys(*s)), nil)
}

// TermValue returns the ID, label or fingerprint that a term stands for.
func TermValue(term string) string { return term[1:] }

// Match is the definition of a filter. A store's indexes only narrow the search.
func (f *Filter) Match(e *event.Event) bool {
	verifiedBy := func(ref dedupe.SecretRef) bool { return ref.Fingerprint == f.Secret || ref.Label == f.Secret }
	return (f.Endpoint == "" || f.Endpoint == e.Endpoint) &&
		((f.State == "" && f.Target == "") || e.Has(f.Target, f.State)) &&
		(f.ID == "" || f.ID == e.ID || slices.Contains(e.MemberIDs, f.ID)) &&
		(f.Type == "" || glob.Match(f.Type, e.Type)) &&
		(f.Object == "" || f.Object == e.ObjectID || slices.Contains(e.Related, f.Object)) &&
		(f.AnyObject == nil || (*f.AnyObject)[e.ObjectID]) &&
		(f.Secret == "" || slices.ContainsFunc(e.Secrets, verifiedBy)) &&
		e.Received >= f.Since && (f.Until == 0 || e.Received < f.Until) &&
		(f.Before == 0 || e.Seq < f.Before)
}

// Selects reports whether the filter's target and state hold for a delivery.
func (f *Filter) Selects(delivery *event.Delivery) bool {
	return (f.Target == "" || f.Target == delivery.Target) && f.State.Includes(delivery.EffectiveState())
}

// Terms returns the exact values that an event must have among its own terms to match.
func (f *Filter) Terms() []string {
	return terms([]string{f.ID}, []string{f.Object}, []string{f.Secret})
}

// ListTerms returns the exact values that an event can be found by, for a store to index.
func ListTerms(e *event.Event) []string {
	var secrets []string
	for _, ref := range e.Secrets {
		secrets = append(secrets, ref.Fingerprint, ref.Label)
	}
	return terms(append([]string{e.ID}, e.MemberIDs...), append([]string{e.ObjectID}, e.Related...), secrets)
}

func terms(ids, objects, secrets []string) []string {
	all := make([]string, 0, len(ids)+len(objects)+len(secrets))
	add := func(kind string, values []string) {
		for _, value := range values {
			if value != "" {
				all = append(all, kind+value)
			}
		}
	}
	add("i", ids)
	add("o", objects)
	add("s", secrets)
	return all
}

// Each visits every event that matches filter, newest first, until visit fails.
func Each(ctx context.Context, archive Archive, filter Filter, visit func(*event.Event) error) error {
	const pageSize = 2048
	for {
		page, err := archive.List(ctx, filter, pageSize)
		if err != nil {
			return err
		}
		for _, e := range page {
			if err := visit(e); err != nil {
				return err
			}
		}
		if len(page) < pageSize {
			return nil
		}
		filter.Before = page[pageSize-1].Seq
	}
}
