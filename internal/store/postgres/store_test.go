package postgres

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/caddy-postern/postern/internal/event"
	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/postgres/migrate"
	"github.com/caddy-postern/postern/internal/store/storetest"
	"github.com/caddy-postern/postern/internal/testing/pgtest"
)

type sample = storetest.Sample

var (
	cluster    *pgtest.Cluster
	clusterErr error
)

func TestMain(m *testing.M) {
	cluster, clusterErr = pgtest.Find(context.Background())
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent(), goleak.Cleanup(func(code int) {
		if cluster != nil {
			if err := cluster.Close(); err != nil {
				log.Print(err)
			}
		}
		os.Exit(code)
	}))
}

// A database gives stores on one new database, as nodes would have.
type database struct {
	t   *testing.T
	url string
	// These, if set, replace the usual ones.
	leaseDuration, stallTimeout time.Duration
}

func newDatabase(t *testing.T) *database {
	pgtest.Need(t, clusterErr)
	url, drop, err := cluster.NewDatabase(t.Context())
	require.NoError(t, err)
	t.Cleanup(drop)
	return &database{t: t, url: url}
}

func (d *database) open() store.Backend {
	config, err := ParseURL(d.url)
	require.NoError(d.t, err)
	eventStore := New(config, zaptest.NewLogger(d.t, zaptest.Level(zap.WarnLevel)))
	eventStore.leaseDuration = cmp.Or(d.leaseDuration, eventStore.leaseDuration)
	eventStore.stallTimeout = cmp.Or(d.stallTimeout, eventStore.stallTimeout)
	return eventStore
}

func (d *database) node() *storetest.Fixture { return storetest.NewFixture(d.t, d.open) }

func (d *database) exec(sql string) { require.NoError(d.t, pgtest.Exec(d.t.Context(), d.url, sql)) }

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() store.Backend { return newDatabase(t).open })
}

func TestNodesThatStartTogetherShareEachEventOnce(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	const events = 300
	var accepted, settled atomic.Int32
	var inFlight sync.Map
	ctx, done := context.WithCancel(t.Context())
	defer done()
	var work sync.WaitGroup
	for _, node := range []*storetest.Fixture{d.node(), d.node(), d.node()} {
		for sender := range 10 {
			work.Go(func() {
				for i := sender; i < events; i += 10 {
					admission, err := node.Store.Admit(
						node.Ctx,
						sample{
							ID:       fmt.Sprint(i),
							Object:   fmt.Sprint(i % 7),
							Snapshot: fmt.Sprint(i),
							Customer: fmt.Sprint(i % 20),
						}.Arrival(),
					)
					if assert.NoError(t, err) && admission.Verdict == event.VerdictAccepted {
						accepted.Add(1)
					}
				}
			})
		}
		for range 2 {
			work.Go(func() {
				for ctx.Err() == nil {
					leases, _ := storetest.Await(ctx, node.Store, storetest.Queue, store.ClaimOptions{Limit: 4})
					for _, lease := range leases {
						_, overlaps := inFlight.LoadOrStore(lease.Partition, true)
						assert.False(t, overlaps)
					}
					for _, lease := range leases {
						inFlight.Delete(lease.Partition)
						change := func(_ *event.Event, delivery *event.Delivery) {
							assert.Equal(t, event.Pending, delivery.State)
							delivery.Conclude(event.Delivered, "", storetest.Epoch)
						}
						_, err := node.Store.Settle(node.Ctx, lease, store.Settlement{Change: change})
						//nolint:testifylint // require must not be called off the test's goroutine
						assert.NoError(t, err)
						if settled.Add(1) == events {
							done()
						}
					}
				}
			})
		}
	}
	work.Wait()
	assert.EqualValues(t, events, accepted.Load())
	assert.Equal(t, map[event.State]int{event.Delivered: events}, d.node().Summary().Counts)
}

func TestALostLeaseCannotOverwriteTheResult(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	d.leaseDuration = time.Hour // so that no renewal comes between
	frozen, other := d.node(), d.node()
	evt := frozen.Accept(sample{ID: "a"})
	stale := frozen.Claim("a")[0]
	other.ClaimNothing()

	d.exec("UPDATE postern_partitions SET expires = now()")
	other.Conclude(other.Claim("a")[0], event.Delivered)
	_, err := frozen.Store.Settle(frozen.Ctx, stale, store.Settlement{
		Change: func(_ *event.Event, delivery *event.Delivery) { delivery.Conclude(event.Dead, "", 0) },
	})
	require.ErrorIs(t, err, store.ErrStaleLease)
	assert.Equal(t, event.Delivered, storetest.State(other.Load(evt.Seq).Event))
}

func TestLeasesAndReservationsAreRenewed(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	d.leaseDuration = 2 * time.Second
	holder, other := d.node(), d.node()
	holder.Accept(sample{ID: "a"})
	holder.Claim("a")
	release, err := holder.Store.Reserve(holder.Ctx, sample{ID: "inline"}.Arrival().Event)
	require.NoError(t, err)
	defer release()

	ctx, cancel := context.WithTimeout(t.Context(), 3*pollInterval+time.Second)
	defer cancel()
	_, err = storetest.Await(ctx, other.Store, storetest.Queue, storetest.Everything)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	_, err = other.Store.Reserve(other.Ctx, sample{ID: "inline"}.Arrival().Event)
	require.ErrorIs(t, err, store.ErrInFlight)
}

func TestAnotherNodesWorkIsAnnounced(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	sender, listener := d.node(), d.node()
	changed := listener.Store.Watch(storetest.Queue)
	// The listener connects in the background, so the first may pass it by.
	for i := 0; ; i++ {
		sender.Accept(sample{ID: fmt.Sprint(i)})
		select {
		case <-changed:
			return
		default:
		}
	}
}

func TestOneNodeAtATimeRunsAJob(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	first, second := d.node(), d.node()
	unlock, err := first.Store.Lock(t.Context(), "job")
	require.NoError(t, err)
	defer unlock()
	_, err = second.Store.Lock(t.Context(), "job")
	require.ErrorIs(t, err, store.ErrLocked)
}

func TestALaterSchemaIsLeftAlone(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	node := d.node()
	node.Accept(sample{ID: "a"})
	d.exec("INSERT INTO postern_migrations VALUES (1000)")
	node.Restart()
	_, err := node.Store.Admit(node.Ctx, sample{ID: "b"}.Arrival())
	require.ErrorIs(t, err, store.ErrUnavailable)
	require.ErrorContains(t, err, "run the release that wrote it")
}

func TestAMissingMessageIsDamage(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	node := d.node()
	node.Accept(sample{ID: "a"})
	d.exec("DELETE FROM postern_messages")
	assert.Contains(t, node.Claim("a")[0].Damage, "damaged record")
}

func TestABadURLIsNotQuoted(t *testing.T) {
	for _, url := range []string{"", "postgres://user:pri%vate@host/db", "postgres://user:pri/vate@host/db", "password='private"} {
		_, err := ParseURL(url)
		require.Error(t, err, url)
		assert.NotContains(t, err.Error(), "vate")
	}
}

func TestDroppedTablesAreMadeAgain(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	node := d.node()
	node.Accept(sample{ID: "a"})
	// The drop can deadlock with the node's poll, which locks the tables in another order.
	drop := func() error { return pgtest.Exec(t.Context(), d.url, "DROP TABLE "+strings.Join(migrate.Tables, ", ")) }
	err := drop()
	for try := 0; try < 5 && err != nil && strings.Contains(err.Error(), "deadlock detected"); try++ {
		err = drop()
	}
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		_, err := node.Store.Admit(node.Ctx, sample{ID: "b"}.Arrival())
		return err == nil
	}, time.Minute, 10*time.Millisecond)
	node.Claim("b")
	assert.Contains(t, node.Store.DescribeDamage(), "dropped")
}

func TestTheOptionsOfLibpqConnect(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	address, err := url.Parse(d.url)
	require.NoError(t, err)
	password, _ := address.User.Password()
	passfile := filepath.Join(t.TempDir(), "pgpass")
	require.NoError(t, os.WriteFile(passfile, []byte("*:*:*:*:wrong\n"), 0o600))
	d.url = fmt.Sprintf(
		"host=db.invalid hostaddr=%s port=%s dbname=%s user=%s sslmode=disable keepalives=1 keepalives_idle=30 gssencmode=disable passfile=%s",
		address.Hostname(),
		address.Port(),
		address.Path[1:],
		address.User.Username(),
		passfile,
	)
	node := d.node()
	require.NoError(t, os.WriteFile(passfile, []byte("*:*:*:*:"+password+"\n"), 0o600))
	require.Eventually(t, func() bool { return node.Store.Probe(node.Ctx) == nil }, time.Minute, 10*time.Millisecond)

	_, err = ParseURL("host=db gssencmode=require")
	require.ErrorContains(t, err, "gssencmode")
	several, err := ParseURL("postgres://a,b/db")
	require.NoError(t, err)
	assert.NotNil(t, several.pool.ConnConfig.ValidateConnect, "only the primary will do")
}
