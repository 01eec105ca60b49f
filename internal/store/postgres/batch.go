package postgres

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/caddy-postern/postern/dedupe"
	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// A batch is one transaction. Every node locks keys, then events, then
// partitions, each in order, so no two can wait for each other.
type batch struct {
	store *Store

	// As locked. A key that leads to zero was inserted only to lock it.
	lockedKeys map[dedupe.Key]uint64
	before     map[uint64]*event.Event
	leaseIDs   map[event.PartitionID]int64
	reserved   map[dedupe.Key]bool
	spareSeqs  []uint64

	// As the writes leave them. A nil event is forgotten.
	keys         map[dedupe.Key]uint64
	after        map[uint64]*event.Event
	messages     map[uint64][]byte
	replies      map[replyID][]byte
	reservations map[dedupe.Key]int64
	// endedReservations are the IDs of those that end, and endedKeys their keys.
	endedReservations []int64
	endedKeys         []dedupe.Key
	// partitions has what changes in each. orphans are queued rows that their event does not account for.
	partitions map[event.PartitionID]*partitionChange
	orphans    []event.QueueChange
	// nextLeases has an entry for each partition that is to be leased again, which the commit fills in if it can be.
	nextLeases map[event.PartitionID]*store.Lease
}

type replyID struct {
	seq    uint64
	number int
}

func newBatch(s *Store) *batch {
	return &batch{
		store: s, lockedKeys: map[dedupe.Key]uint64{}, before: map[uint64]*event.Event{},
		leaseIDs: map[event.PartitionID]int64{}, reserved: map[dedupe.Key]bool{},
		after: map[uint64]*event.Event{}, messages: map[uint64][]byte{}, replies: map[replyID][]byte{},
		reservations: map[dedupe.Key]int64{}, partitions: map[event.PartitionID]*partitionChange{},
		nextLeases: map[event.PartitionID]*store.Lease{},
	}
}

// lock begins the transaction, and reads all that the writes may look at.
func (b *batch) lock(ctx context.Context, connection *pgx.Conn, writes []*write) error {
	var keys keySet
	var seqs []uint64
	var leases table
	additionCount := 0
	for _, w := range writes {
		keys.locked = append(keys.locked, w.keys.locked...)
		keys.read = append(keys.read, w.keys.read...)
		seqs = append(seqs, w.seq)
		if w.lease.id != 0 {
			leases.addLease(w.lease)
		}
		if w.addsEvent {
			additionCount++
		}
	}
	queries := begin()
	readKeys := toKeyColumn(keys.read)
	b.lockKeys(queries, toKeyColumn(keys.locked), readKeys)
	b.takeSeqs(queries, additionCount)
	b.lockEvents(queries, readKeys, seqs)
	b.readLeases(queries, leases)
	err := sendPrepared(ctx, connection, queries)
	b.keys = maps.Clone(b.lockedKeys)
	return err
}

func (b *batch) lockKeys(queries *pgx.Batch, locked, read [][]byte) {
	if len(read) == 0 {
		return
	}
	// A key that exists is locked without being rewritten.
	queries.Queue(`INSERT INTO postern_keys SELECT DISTINCT key, 0 FROM unnest($1::bytea[]) AS key ORDER BY key
		ON CONFLICT (key) DO UPDATE SET seq = 0 WHERE false`, locked)
	var key []byte
	var seq uint64
	queueForEach(queries, []any{&key, &seq}, func() error {
		b.lockedKeys[dedupe.Key(key)] = seq
		return nil
	}, "SELECT key, seq FROM postern_keys WHERE key = ANY ($1)", read)
	var id int64
	var hasExpired bool
	queueForEach(queries, []any{&key, &id, &hasExpired}, func() error {
		b.reserved[dedupe.Key(key)] = !hasExpired || b.store.held.hasReservation(id)
		return nil
	}, "SELECT key, token, expires < $2 FROM postern_reservations WHERE key = ANY ($1)", read, b.store.contact.getExpiryCutoff())
}

// takeSeqs comes after the keys are locked, so that a copy which had to wait is the later one.
func (b *batch) takeSeqs(queries *pgx.Batch, count int) {
	if count == 0 {
		return
	}
	var seq uint64
	queueForEach(queries, []any{&seq}, func() error {
		b.spareSeqs = append(b.spareSeqs, seq)
		return nil
	}, "SELECT nextval('postern_seq') FROM generate_series(1, $1::integer)", count)
}

// lockEvents reads in a statement of its own. One that had waited for a lock would see the deliveries from before the wait.
func (b *batch) lockEvents(queries *pgx.Batch, keys [][]byte, seqs []uint64) {
	const condition = " WHERE e.seq = ANY ($1::bigint[] || ARRAY(SELECT seq FROM postern_keys WHERE key = ANY ($2) AND seq <> 0))"
	queries.Queue("SELECT FROM postern_events AS e"+condition+" ORDER BY seq FOR UPDATE", seqs, keys)
	var row eventRow
	queueForEach(queries, row.listTargets(), func() error {
		b.before[row.seq] = b.store.decodeEvent(&row)
		return nil
	}, "SELECT "+eventColumns+" FROM "+eventTables+condition, seqs, keys)
}

// readLeases needs no lock of its own. Whoever takes a lease over can write its
// result only through the event's lock, which this transaction holds by now.
func (b *batch) readLeases(queries *pgx.Batch, leases table) {
	if leases.columns == nil {
		return
	}
	var partition event.PartitionID
	var key, id int64
	queueForEach(queries, []any{&partition.Endpoint, &partition.Target, &key, &id}, func() error {
		partition.Key = uint64(key)
		b.leaseIDs[partition] = id
		return nil
	}, "SELECT endpoint, target, partition_key, lease_id FROM "+leaseColumns+
		" JOIN postern_partitions USING (endpoint, target, partition_key, lease_id)", leases.arguments()...)
}

// getEvent returns the event as this batch has left it so far, or nil. Callers must not change it.
func (b *batch) getEvent(seq uint64) *event.Event {
	if e, changed := b.after[seq]; changed {
		return e
	}
	return b.before[seq]
}

// findEvent is an event.Finder. It passes over an event whose identity is lost: when in doubt, an event is delivered.
func (b *batch) findEvent(key dedupe.Key) (found *event.Event, _ error) {
	if e := b.getEvent(b.keys[key]); !isPlaceholder(e) || e.Identity.IDs[0] == key {
		found = e
	}
	return found, nil
}

func (b *batch) takeSeq() uint64 {
	seq := b.spareSeqs[0]
	b.spareSeqs = b.spareSeqs[1:]
	return seq
}

func (b *batch) putEvent(e *event.Event, keys ...dedupe.Key) {
	b.after[e.Seq] = e
	for _, key := range keys {
		b.keys[key] = e.Seq
	}
}

// addReply keeps the start of an app's answer, if after has a reply number that before lacks.
func (b *batch) addReply(before, after *event.Event, reply []byte) {
	if number := after.LastReply(); len(reply) > 0 && number > before.LastReply() {
		b.replies[replyID{after.Seq, number}] = reply
	}
}

// hasLease is true of a lease that has expired too, as long as nobody has taken it over.
func (b *batch) hasLease(lease leaseRef) bool { return b.leaseIDs[lease.partition] == lease.id }

// endLease ends a lease, unless it is stale, and lowers its partition's wake time to wake.
func (b *batch) endLease(lease leaseRef, wake event.Time) {
	if b.hasLease(lease) {
		b.changePartition(lease.partition, math.MaxInt64, wake).endedLeaseID = lease.id
		delete(b.leaseIDs, lease.partition)
	}
}

func (b *batch) isAnyReserved(keys []dedupe.Key) bool {
	return slices.ContainsFunc(keys, func(key dedupe.Key) bool { return b.reserved[key] })
}
