package embedded

import (
	"testing"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/caddy-postern/postern/internal/store"
	"github.com/caddy-postern/postern/internal/store/storetest"
)

func TestMain(m *testing.M) {
	// Badger leaves these behind when Open fails. A database that is never closed leaves others too.
	goleak.VerifyTestMain(m,
		goleak.IgnoreTopFunction("github.com/dgraph-io/badger/v4.(*DB).monitorCache"),
		goleak.IgnoreTopFunction("github.com/dgraph-io/badger/v4.(*DB).updateSize"),
		goleak.IgnoreTopFunction("github.com/dgraph-io/badger/v4/y.(*WaterMark).process"),
		goleak.IgnoreTopFunction("github.com/dgraph-io/ristretto/v2/z.(*AllocatorPool).freeupAllocators"),
	)
}

func opener(dir string) func() store.Backend {
	return func() store.Backend { return New(Options{Dir: dir, Logger: zap.NewNop()}) }
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() store.Backend { return opener(t.TempDir()) })
}
