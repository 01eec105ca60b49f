package modeltest

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/embedded"
	"github.com/caddy-postern/postern/internal/store/postgres"
	"github.com/caddy-postern/postern/internal/store/storetest"
	"github.com/caddy-postern/postern/internal/testing/pgtest"
)

// A data is where a run's events are stored.
type data interface {
	open(*zap.Logger) store.Backend
	// freeze is called while a process is being killed. Later opens see the data as it is now.
	freeze()
}

// startStore returns a backend on stored, with no engine.
func startStore(t *testing.T, stored data) *storetest.Fixture {
	return storetest.NewFixture(t, func() store.Backend { return stored.open(zap.NewNop()) })
}

type dataDirectory struct {
	t    *testing.T
	path string
}

func (d *dataDirectory) open(log *zap.Logger) store.Backend {
	return embedded.New(embedded.Options{Dir: d.path, Logger: log})
}

func (d *dataDirectory) freeze() {
	from := d.path
	d.path = d.t.TempDir()
	require.NoError(d.t, copyStore(from, d.path))
}

type database struct {
	url    string
	config *postgres.Config
}

func newDatabase(t *testing.T) *database {
	pgtest.Need(t, clusterErr)
	url, drop, err := cluster.NewDatabase(t.Context())
	require.NoError(t, err)
	t.Cleanup(drop)
	// This makes the server look like a pooler, so that the store does not listen.
	// A fake clock would wait for that for ever.
	const hideProcessID = "CREATE FUNCTION public.pg_backend_pid() RETURNS integer LANGUAGE sql AS 'SELECT 0'"
	require.NoError(t, pgtest.Exec(t.Context(), url, hideProcessID))
	config, err := postgres.ParseURL(url + "&search_path=public,pg_catalog")
	require.NoError(t, err)
	return &database{url, config}
}

func (d *database) open(log *zap.Logger) store.Backend { return postgres.New(d.config, log) }
func (d *database) freeze()                            {}

func copyStore(from, to string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == "ballast":
			return err
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(to, name), 0o700)
		default:
			return copyHead(filepath.Join(from, name), filepath.Join(to, name))
		}
	})
}

// copyHead stops at a long run of zeros, since Badger's logs are large and nearly
// empty. No run writes enough for erased bodies to make one.
func copyHead(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	zeros := make([]byte, 256<<10)
	var head bytes.Buffer
	for int64(head.Len()) < info.Size() && !bytes.HasSuffix(head.Bytes(), zeros) {
		if _, err := io.CopyN(&head, source, min(int64(len(zeros)), info.Size()-int64(head.Len()))); err != nil {
			return err
		}
	}
	if err := os.WriteFile(to, head.Bytes(), 0o600); err != nil {
		return err
	}
	return os.Truncate(to, info.Size())
}
