// Package directory gives each endpoint a stable ID. A backend stores events under that ID, and
// callers use the endpoint's name, so a rename changes one entry and moves no event.
package directory

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// A Directory is a store.Store for the names in one config.
type Directory struct {
	store.Backend
	state atomic.Pointer[state]
}

type state struct {
	declared Declarations
	// binding is nil until the backend has been read. Each Summarize renews it.
	binding atomic.Pointer[binding]
}

// New returns a directory for the declarations, which must be complete by its first use.
func New(backend store.Backend, declared Declarations) *Directory {
	d := &Directory{Backend: backend}
	d.state.Store(&state{declared: declared})
	return d
}

// Follow makes d use the declarations of other from now on.
func (d *Directory) Follow(other *Directory) { d.state.Store(other.state.Load()) }

func (d *Directory) getBinding(ctx context.Context) (*binding, error) {
	if current := d.state.Load().binding.Load(); current != nil {
		return current, nil
	}
	current, _, err := d.refresh(ctx)
	return current, err
}

// refresh renews the binding, and returns the settings by ID that it was made from.
func (d *Directory) refresh(ctx context.Context) (*binding, map[string]store.Settings, error) {
	current := d.state.Load()
	stored, err := store.ListSettings(ctx, d.Backend)
	if err != nil {
		return nil, nil, err
	}
	renewed := newBinding(current.declared, stored)
	current.binding.Store(renewed)
	return renewed, stored, nil
}

// GetKeyScopes returns the key scope for an endpoint's new events, and then those that its older events may have.
func (d *Directory) GetKeyScopes(ctx context.Context, endpoint string) ([]string, error) {
	names, err := d.getBinding(ctx)
	if err != nil {
		return nil, err
	}
	return names.getKeyScopes(endpoint), nil
}

// listPauses returns the paused targets of the endpoints whose pause keys begin with prefix, by ID. "" stands for all.
func (d *Directory) listPauses(ctx context.Context, prefix string) (map[string][]string, error) {
	entries, err := d.ListValues(ctx, prefix)
	pauses := map[string][]string{}
	for key := range entries {
		queue, _ := store.ParsePauseKey(key)
		pauses[queue.Endpoint] = append(pauses[queue.Endpoint], queue.Target)
	}
	return pauses, err
}

func setPauses(settings *store.Settings, targets []string) {
	settings.Paused, settings.PausedTargets = false, nil
	for _, target := range slices.Sorted(slices.Values(targets)) {
		if target == "" {
			settings.Paused = true
		} else {
			settings.PausedTargets = append(settings.PausedTargets, target)
		}
	}
}

func getPauses(settings *store.Settings) []string {
	if settings.Paused {
		return append([]string{""}, settings.PausedTargets...)
	}
	return settings.PausedTargets
}

// Summarize implements store.Endpoints.
func (d *Directory) Summarize(ctx context.Context) (store.Summaries, error) {
	names, stored, err := d.refresh(ctx)
	if err != nil {
		return nil, err
	}
	pauses, err := d.listPauses(ctx, store.PausePrefix)
	if err != nil {
		return nil, err
	}
	counts, err := d.Count(ctx)
	if err != nil {
		return nil, err
	}
	summaries := make(store.Summaries, len(stored))
	for id, settings := range stored {
		if settings.MergedInto == "" || counts[store.Facet{Endpoint: id}].Events > 0 {
			setPauses(&settings, pauses[id])
			summaries[names.getName(id)] = store.Summary{Settings: settings}
		}
	}
	for facet, count := range counts {
		name := names.getName(facet.Endpoint)
		summary := summaries[name]
		summary.Add(facet, count)
		summaries[name] = summary
	}
	return summaries, nil
}

// GetSettings implements store.Endpoints.
func (d *Directory) GetSettings(ctx context.Context, endpoint string) (store.Settings, error) {
	names, err := d.getBinding(ctx)
	if err != nil {
		return store.Settings{}, err
	}
	return d.loadSettings(ctx, names.getID(endpoint))
}

func (d *Directory) loadSettings(ctx context.Context, id string) (store.Settings, error) {
	encoded, err := d.GetValue(ctx, store.SettingsPrefix+id)
	if err != nil {
		return store.Settings{}, err
	}
	settings, err := store.DecodeSettings(encoded)
	if err != nil {
		return store.Settings{}, err
	}
	pauses, err := d.listPauses(ctx, store.PauseKey(event.QueueID{Endpoint: id}))
	setPauses(&settings, pauses[id])
	return settings, err
}

// Configure implements store.Endpoints.
func (d *Directory) Configure(ctx context.Context, endpoint string, change func(*store.Settings)) error {
	names, err := d.getBinding(ctx)
	if err != nil {
		return err
	}
	return d.configure(ctx, names.getID(endpoint), change)
}

func (d *Directory) configure(ctx context.Context, id string, change func(*store.Settings)) error {
	pauses, err := d.listPauses(ctx, store.PauseKey(event.QueueID{Endpoint: id}))
	if err != nil {
		return err
	}
	before := pauses[id]
	after := before
	err = store.UpdateSettings(ctx, d.Backend, id, func(settings *store.Settings) {
		setPauses(settings, before)
		change(settings)
		settings.FormerKeyScopes = slices.DeleteFunc(
			settings.FormerKeyScopes,
			func(scope string) bool { return scope == id },
		)
		after = getPauses(settings)
	})
	if err != nil {
		return err
	}
	// New pauses come first, so that a target which stays paused is never resumed in between.
	if err := d.setPauseValues(ctx, id, after, before, store.PausedValue); err != nil {
		return err
	}
	return d.setPauseValues(ctx, id, before, after, nil)
}

// setPauseValues gives value to the pause key of each of targets that is not among excluded.
func (d *Directory) setPauseValues(ctx context.Context, id string, targets, excluded []string, value []byte) error {
	for _, target := range targets {
		if slices.Contains(excluded, target) {
			continue
		}
		key := store.PauseKey(event.QueueID{Endpoint: id, Target: target})
		if err := store.SetValue(ctx, d.Backend, key, value); err != nil {
			return err
		}
	}
	return nil
}

var _ store.Store = (*Directory)(nil)
