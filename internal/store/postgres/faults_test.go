package postgres

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/storetest"
)

func getStore(node *storetest.Fixture) *Store { return node.Backend.(*Store) }

func (d *database) connect() *pgx.Conn {
	connection, err := pgx.Connect(d.t.Context(), d.url)
	require.NoError(d.t, err)
	d.t.Cleanup(func() { _ = connection.Close(context.Background()) }) // the server may have ended it
	return connection
}

// stall begins a batch and does not end it, which leaves the backend active.
func stall(t *testing.T, connection *pgx.Conn) {
	frontend := connection.PgConn().Frontend()
	frontend.SendParse(&pgproto3.Parse{Query: "SELECT 1"})
	require.NoError(t, frontend.Flush())
}

func TestANodeThatStallsInABatchLosesItsLocks(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	d.stallTimeout = 100 * time.Millisecond
	healthy := d.node()
	healthy.ClaimNothing()
	frozen := d.connect()
	evt := sample{ID: "a"}.Arrival().Event
	require.NoError(t, newBatch(getStore(healthy)).lock(t.Context(), frozen, []*write{{keys: listKeys(evt)}}))
	stall(t, frozen)

	healthy.Accept(sample{ID: "a"})
	healthy.Claim("a")
}

func TestOnlyPosternsTransactionsThatAreInTheWayAreEnded(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	d.stallTimeout = time.Microsecond
	node := d.node()
	node.ClaimNothing()
	slow, stranger, watcher := d.connect(), d.connect(), d.connect()
	require.NoError(t, slow.SendBatch(t.Context(), begin()).Close())
	_, err := stranger.Exec(t.Context(), "BEGIN; LOCK postern_keys")
	require.NoError(t, err)
	admitted := make(chan error, 1)
	go func() {
		_, err := node.Store.Admit(node.Ctx, sample{ID: "a"}.Arrival())
		admitted <- err
	}()
	for blocked := false; !blocked; {
		require.NoError(
			t,
			watcher.QueryRow(
				node.Ctx,
				"SELECT EXISTS (SELECT FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid)))",
				stranger.PgConn().PID(),
			).Scan(
				&blocked,
			),
		)
	}

	getStore(node).endStalled(t.Context())

	for _, connection := range []*pgx.Conn{slow, stranger} {
		_, err := connection.Exec(t.Context(), "COMMIT")
		require.NoError(t, err)
	}
	require.NoError(t, <-admitted)
}

func TestANodeDoesNotTakeOverFromItself(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	d.leaseDuration = time.Hour // so that no renewal comes between
	node := d.node()
	node.Accept(sample{ID: "a"})
	node.Claim("a")
	release, err := node.Store.Reserve(node.Ctx, sample{ID: "inline"}.Arrival().Event)
	require.NoError(t, err)
	defer release()

	d.exec("UPDATE postern_partitions SET expires = now(); UPDATE postern_reservations SET expires = now()")
	// A lapse counts only once the server has been up for a while.
	d.exec("SELECT pg_sleep_until(pg_postmaster_start_time() + interval '5 s')")
	node.ClaimNothing()
	_, err = node.Store.Reserve(node.Ctx, sample{ID: "inline"}.Arrival().Event)
	require.ErrorIs(t, err, store.ErrInFlight)
}

func TestAfterAnOutageLeasesAreRenewedBeforeTheyAreTakenOver(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	d.leaseDuration = time.Hour // so that only the outage's end brings a renewal
	holder, other := d.node(), d.node()
	holder.Accept(sample{ID: "a"})
	holder.Claim("a")
	comeBack := func(node *storetest.Fixture) {
		contact := &getStore(node).contact
		contact.mu.Lock()
		contact.last = time.Now().Add(-leaseDuration)
		contact.mu.Unlock()
		node.Summary()
	}
	d.exec("SELECT pg_sleep_until(pg_postmaster_start_time() + interval '5 s')")
	d.exec("UPDATE postern_partitions SET expires = now()")

	comeBack(other)
	other.ClaimNothing()
	comeBack(holder)
	for connection, renewed := d.connect(), false; !renewed; {
		require.NoError(
			t,
			connection.QueryRow(holder.Ctx, "SELECT expires > now() FROM postern_partitions").Scan(&renewed),
		)
	}
}

func TestAnUnreadableRowIsDamageAndItsPartitionGoesOn(t *testing.T) {
	t.Parallel()
	for name, bytes := range map[string]string{"not CBOR": `\xff`, "an empty map": `\xa0`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDatabase(t)
			node := d.node()
			first := sample{ID: "a1", Customer: "a"}
			node.Accept(first, sample{ID: "a2", Customer: "a"})
			d.exec("UPDATE postern_events SET event = '" + bytes + "' WHERE id = 'a1'")
			listed, err := node.Store.List(node.Ctx, store.Filter{ID: "a1"}, 10)
			require.NoError(t, err)
			require.Len(t, listed, 1)
			assert.Contains(t, storetest.Reason(listed[0]), "damaged record")

			lease := node.Claim("a1")[0]
			assert.Nil(t, lease.Message)
			assert.Contains(t, lease.Damage, "damaged record")
			node.Conclude(lease, event.Dead)
			node.Conclude(node.Claim("a2")[0], event.Delivered)
			assert.Equal(t, map[event.State]int{event.Dead: 1, event.Delivered: 1}, node.Summary().Counts)
			assert.Equal(t, "body of a1", string(node.Load(lease.Event.Seq).Message.Body))

			node.Accept(first)
			assert.NotNil(t, node.Claim("a1")[0].Message)
		})
	}
}

func TestAMissingRowDoesNotBlockItsPartition(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	node := d.node()
	node.Accept(sample{ID: "a1", Customer: "a"}, sample{ID: "a2", Customer: "a"})
	d.exec("DELETE FROM postern_events WHERE id = 'a1'")
	node.Claim("a2")
}

func TestAPollFindsWorkThatNobodyAnnounced(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	node := d.node()
	node.Accept(sample{ID: "a", Delay: time.Hour})
	node.Restart() // so that no announcement is on its way
	changed := node.Store.Watch(storetest.Queue)
	d.exec("UPDATE postern_partitions SET due = 0")
	select {
	case <-changed:
	case <-node.Ctx.Done():
		t.Fatal("the endpoint was never woken")
	}
}
