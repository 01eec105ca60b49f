package directory

import (
	"context"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// The methods here put IDs into what goes to the backend, and names into what comes back.

// withEndpoint returns e, or a shallow copy of it if it has another endpoint.
func withEndpoint(e *event.Event, endpoint string) *event.Event {
	if e.Endpoint == endpoint {
		return e
	}
	translated := *e
	translated.Endpoint = endpoint
	return &translated
}

func (b *binding) withID(e *event.Event) *event.Event { return withEndpoint(e, b.getID(e.Endpoint)) }
func (b *binding) withName(e *event.Event) *event.Event {
	return withEndpoint(e, b.getName(e.Endpoint))
}

func (b *binding) nameEvents(events []*event.Event) []*event.Event {
	for i, e := range events {
		events[i] = b.withName(e)
	}
	return events
}

func (b *binding) nameRecord(record *event.Record, err error) (*event.Record, error) {
	if err == nil {
		record.Event = b.withName(record.Event)
	}
	return record, err
}

// Admit implements store.Inbox.
func (d *Directory) Admit(ctx context.Context, arrival *event.Arrival) (event.Admission, error) {
	names, err := d.getBinding(ctx)
	if err != nil {
		return event.Admission{}, err
	}
	translated := *arrival
	translated.Event = names.withID(arrival.Event)
	admission, err := d.Backend.Admit(ctx, &translated)
	if err == nil {
		admission.Event = names.withName(admission.Event)
	}
	return admission, err
}

// Find implements store.Inbox.
func (d *Directory) Find(ctx context.Context, key dedupe.Key) (*event.Record, error) {
	names, err := d.getBinding(ctx)
	if err != nil {
		return nil, err
	}
	return names.nameRecord(d.Backend.Find(ctx, key))
}

// WaitForAttempt implements store.Inbox.
func (d *Directory) WaitForAttempt(ctx context.Context, admitted *event.Event) error {
	names, err := d.getBinding(ctx)
	if err != nil {
		return err
	}
	return d.Backend.WaitForAttempt(ctx, names.withID(admitted))
}

// Watch implements store.Queue. Until the backend has been read, the channel is closed already.
func (d *Directory) Watch(queue event.QueueID) <-chan struct{} {
	names := d.state.Load().binding.Load()
	if names == nil {
		closed := make(chan struct{})
		close(closed)
		return closed
	}
	queue.Endpoint = names.getID(queue.Endpoint)
	return d.Backend.Watch(queue)
}

// Claim implements store.Queue.
func (d *Directory) Claim(
	ctx context.Context, queue event.QueueID, options store.ClaimOptions,
) ([]*store.Lease, event.Time, error) {
	names, err := d.getBinding(ctx)
	if err != nil {
		return nil, 0, err
	}
	leases, next, err := d.Backend.Claim(
		ctx,
		event.QueueID{Endpoint: names.getID(queue.Endpoint), Target: queue.Target},
		options,
	)
	for _, lease := range leases {
		lease.Event = withEndpoint(lease.Event, queue.Endpoint)
	}
	return leases, next, err
}

// Settle implements store.Queue. The event that the settlement's Change gets has the endpoint's ID.
func (d *Directory) Settle(ctx context.Context, lease *store.Lease, settlement store.Settlement) (*store.Lease, error) {
	next, err := d.Backend.Settle(ctx, lease, settlement)
	if next != nil {
		next.Event = withEndpoint(next.Event, lease.Event.Endpoint)
	}
	return next, err
}

// Advance implements store.Queue.
func (d *Directory) Advance(ctx context.Context, lease *store.Lease) (bool, error) {
	name := lease.Event.Endpoint
	advanced, err := d.Backend.Advance(ctx, lease)
	lease.Event = withEndpoint(lease.Event, name)
	return advanced, err
}

// Load implements store.Archive.
func (d *Directory) Load(ctx context.Context, seq uint64) (*event.Record, error) {
	names, err := d.getBinding(ctx)
	if err != nil {
		return nil, err
	}
	return names.nameRecord(d.Backend.Load(ctx, seq))
}

// List implements store.Archive.
func (d *Directory) List(ctx context.Context, filter store.Filter, limit int) ([]*event.Event, error) {
	names, err := d.getBinding(ctx)
	if err != nil {
		return nil, err
	}
	filter.Endpoint = names.getID(filter.Endpoint)
	events, err := d.Backend.List(ctx, filter, limit)
	return names.nameEvents(events), err
}

// Search implements store.Archive.
func (d *Directory) Search(
	ctx context.Context, filter store.Filter, match store.MessageMatcher,
) ([]*event.Event, uint64, error) {
	names, err := d.getBinding(ctx)
	if err != nil {
		return nil, 0, err
	}
	filter.Endpoint = names.getID(filter.Endpoint)
	events, next, err := d.Backend.Search(ctx, filter, match)
	return names.nameEvents(events), next, err
}

// Update implements store.Updater.
func (d *Directory) Update(ctx context.Context, seqs []uint64, change func(*event.Event) bool) error {
	names, err := d.getBinding(ctx)
	if err != nil {
		return err
	}
	return d.Backend.Update(ctx, seqs, func(e *event.Event) bool {
		e.Endpoint = names.getName(e.Endpoint)
		changed := change(e)
		e.Endpoint = names.getID(e.Endpoint)
		return changed
	})
}

// Export implements store.Archive.
func (d *Directory) Export(ctx context.Context, after uint64) ([]*event.Record, error) {
	names, err := d.getBinding(ctx)
	if err != nil {
		return nil, err
	}
	records, err := d.Backend.Export(ctx, after)
	for _, record := range records {
		record.Event = names.withName(record.Event)
	}
	return records, err
}

// Import implements store.Archive.
func (d *Directory) Import(ctx context.Context, records []*event.Record) (int, error) {
	names, err := d.getBinding(ctx)
	if err != nil {
		return 0, err
	}
	translated := make([]*event.Record, len(records))
	for i, record := range records {
		translated[i] = new(*record)
		translated[i].Event = names.withID(record.Event)
	}
	return d.Backend.Import(ctx, translated)
}

// GetPartitionStatus implements store.Archive.
func (d *Directory) GetPartitionStatus(
	ctx context.Context,
	partition event.PartitionID,
) (store.PartitionStatus, error) {
	names, err := d.getBinding(ctx)
	if err != nil {
		return store.PartitionStatus{}, err
	}
	partition.Endpoint = names.getID(partition.Endpoint)
	return d.Backend.GetPartitionStatus(ctx, partition)
}
