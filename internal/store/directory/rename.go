package directory

import (
	"context"
	"slices"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// Register records a declared endpoint's name, which completes a rename, and applies change to its settings.
// It writes only what differs from the stored settings.
func (d *Directory) Register(ctx context.Context, name string, change func(*store.Settings)) error {
	names, err := d.getBinding(ctx)
	if err != nil {
		return err
	}
	id := names.getID(name)
	for _, sourceID := range names.mergeSources[name] {
		if err := d.mergeSettings(ctx, sourceID, id, names.getKeyScopes(name)); err != nil {
			return err
		}
	}
	return d.configure(ctx, id, func(settings *store.Settings) {
		if previous := getName(id, settings); previous != name {
			addFormerNames(settings, previous)
			settings.Name = name
		}
		settings.FormerNames = slices.DeleteFunc(
			settings.FormerNames,
			func(former string) bool { return former == name },
		)
		change(settings)
	})
}

func addFormerNames(settings *store.Settings, names ...string) {
	settings.FormerNames = slices.Compact(slices.Sorted(slices.Values(slices.Concat(settings.FormerNames, names))))
}

// mergeSettings is for a rename to a name that has an ID of its own already. Running it again changes nothing.
// keyScopes are those of both endpoints.
func (d *Directory) mergeSettings(ctx context.Context, sourceID, id string, keyScopes []string) error {
	source, err := d.loadSettings(ctx, sourceID)
	if err != nil || source.MergedInto != "" {
		return err
	}
	source.FormerKeyScopes = slices.Concat(source.FormerKeyScopes, keyScopes, []string{sourceID})
	counts, err := d.Count(ctx)
	if err != nil {
		return err
	}
	// A source with no events was emptied earlier, so its pauses may have been lifted under the new name since.
	if counts[store.Facet{Endpoint: sourceID}].Events == 0 {
		setPauses(&source, nil)
	}
	err = d.configure(ctx, id, func(settings *store.Settings) {
		settings.Merge(&source)
		addFormerNames(settings, append(source.FormerNames, getName(sourceID, &source))...)
	})
	if err != nil {
		return err
	}
	return store.UpdateSettings(ctx, d.Backend, sourceID, func(settings *store.Settings) { settings.MergedInto = id })
}

// MergeEvents gives a declared endpoint the events in a state, or with "" in any, of those that were merged into it.
// It returns how many it moved. An event in a leased partition is left for a later call, and holds up no other.
func (d *Directory) MergeEvents(ctx context.Context, name string, state event.State) (movedCount int, err error) {
	names, err := d.getBinding(ctx)
	if err != nil {
		return 0, err
	}
	for _, sourceID := range names.mergeSources[name] {
		// A restore may have brought the source since Register, and its pauses must come before its events.
		if err := d.mergeSettings(ctx, sourceID, names.getID(name), names.getKeyScopes(name)); err != nil {
			return movedCount, err
		}
		seqs, err := d.listUnleased(ctx, store.Filter{Endpoint: sourceID, State: state})
		if err != nil {
			return movedCount, err
		}
		slices.Reverse(seqs)
		err = d.Backend.Update(ctx, seqs, func(e *event.Event) bool {
			belongs := e.Endpoint == sourceID
			e.Endpoint = names.getID(name)
			return belongs
		})
		if err != nil {
			return movedCount, err
		}
		movedCount += len(seqs)
	}
	return movedCount, nil
}

// listUnleased returns the Seqs, newest first, of the matching events that have no delivery in a leased partition.
func (d *Directory) listUnleased(ctx context.Context, filter store.Filter) (seqs []uint64, err error) {
	err = store.Each(ctx, d.Backend, filter, func(e *event.Event) error {
		for i := range e.Deliveries {
			if !e.Deliveries[i].Queued() {
				continue
			}
			status, err := d.Backend.GetPartitionStatus(ctx, e.Partition(&e.Deliveries[i]))
			if err != nil || status.Attempting != 0 {
				return err
			}
		}
		seqs = append(seqs, e.Seq)
		return nil
	})
	return seqs, err
}
