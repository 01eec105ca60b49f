package postgres

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
)

// A dead node's work is taken over within leaseDuration and pollInterval. A lease
// is renewed four times in its life, so one slow renewal does not lose it.
const (
	leaseDuration    = 10 * time.Second
	renewalsPerLease = 4
)

// newID returns one for a lease, a reservation or a node. It is never zero.
func newID() int64 { return rand.Int64() | 1 }

// A leaseRef is a lease as the database knows it.
type leaseRef struct {
	partition event.PartitionID
	id        int64
}

func refOf(lease *store.Lease) leaseRef { return leaseRef{lease.Partition, int64(lease.ID)} }

// renewals are the leases and reservations that this node must keep renewing.
type renewals struct {
	mu           sync.Mutex
	leases       map[leaseRef]struct{}
	reservations map[int64]struct{}
}

func (r *renewals) addLease(lease leaseRef) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leases[lease] = struct{}{}
}

func (r *renewals) removeLease(lease leaseRef) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.leases, lease)
}

func (r *renewals) listLeases() []leaseRef {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.leases))
}

// listPartitionKeys is never nil, which SQL would take for NULL.
func (r *renewals) listPartitionKeys(queue event.QueueID) []int64 {
	keys := []int64{}
	for _, lease := range r.listLeases() {
		if lease.partition.QueueID == queue {
			keys = append(keys, int64(lease.partition.Key))
		}
	}
	return keys
}

func (r *renewals) hasReservation(id int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, held := r.reservations[id]
	return held
}

func (r *renewals) addReservation(id int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reservations[id] = struct{}{}
}

func (r *renewals) removeReservation(id int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.reservations, id)
}

// buildStatements returns ones that skip what is locked, so that they never wait in a cycle. The next renewal gets those.
func (r *renewals) buildStatements() (leases, reservations table) {
	r.mu.Lock()
	defer r.mu.Unlock()
	leases.sql = `UPDATE postern_partitions SET expires = now() + $5 WHERE (endpoint, target, partition_key) IN (
		SELECT endpoint, target, partition_key FROM ` + leaseColumns + `
		JOIN postern_partitions USING (endpoint, target, partition_key, lease_id) FOR UPDATE OF postern_partitions SKIP LOCKED)`
	for lease := range r.leases {
		leases.addLease(lease)
	}
	reservations.sql = `UPDATE postern_reservations SET expires = now() + $2 WHERE key IN (
		SELECT key FROM postern_reservations WHERE token = ANY ($1::bigint[]) FOR UPDATE SKIP LOCKED)`
	for id := range r.reservations {
		reservations.add(id)
	}
	return leases, reservations
}

func (s *Store) renew(ctx context.Context) {
	for {
		select {
		case <-time.After(s.leaseDuration / renewalsPerLease):
		case <-s.contact.back:
		case <-ctx.Done():
			return
		}
		leases, reservations := s.held.buildStatements()
		if leases.columns == nil && reservations.columns == nil {
			continue
		}
		// A failure is logged there, and the next renewal tries again.
		_ = s.use(ctx, func(ctx context.Context, pool *pgxpool.Pool) error {
			queries := begin()
			leases.queue(queries, s.leaseDuration)
			reservations.queue(queries, s.leaseDuration)
			queries.Queue("COMMIT")
			return pool.SendBatch(ctx, queries).Close()
		})
	}
}
