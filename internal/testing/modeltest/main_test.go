package modeltest

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/caddy-postern/postern/internal/testing/pgtest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 3, "how many seeds to run")
	steps     = flag.Int("steps", 150, "how many steps each seed takes")
)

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

func TestPromises(t *testing.T) {
	for store, newData := range map[string]func(*testing.T) data{
		"embedded": func(t *testing.T) data { return &dataDirectory{t, t.TempDir()} },
		"postgres": func(t *testing.T) data { return newDatabase(t) },
	} {
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			t.Run(fmt.Sprint(store, "/seed=", seed), func(t *testing.T) {
				t.Parallel()
				stored := newData(t)
				synctest.Test(t, func(t *testing.T) {
					w := newWorld(t, seed, stored)
					defer w.close()
					first := w.randomConfig()
					first.absent = false
					w.load(first)
					w.audit()
					for range *steps {
						w.randomStep()
						w.audit()
					}
					w.finish()
				})
			})
		}
	}
}
