package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/caddy-postern/postern/internal/testing/load"
)

// options are the command's flags. Their usage text says what they mean.
type options struct {
	shape                             load.Shape
	events, warmup, stored, endpoints int
	connections, concurrency          int
	rounds, trials, seed              int
	uploads, uploadMiB, diskMiB       int
	duration, keep, settle, timeout   time.Duration
	untimed                           bool
	storeKind                         string
	parentDir, clusterDir, profileDir string

	peerURL, appAddr, secretEnv string
	peerPID                     int
}

func (o *options) flags(usage io.Writer) *flag.FlagSet {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.Usage = func() {
		printScenarios(usage)
		flags.PrintDefaults()
	}
	count := func(into *int, name string, value, low, high int, usage string) {
		*into = value
		flags.Func(name, fmt.Sprintf("%s (default %d)", usage, value), func(text string) (err error) {
			if *into, err = strconv.Atoi(text); err != nil || *into < low || *into > high {
				return fmt.Errorf("it must be from %d to %d", low, high)
			}
			return nil
		})
	}
	count(&o.events, "events", 20_000, 10, 20_000_000, "`number` of events in a round or a run")
	count(
		&o.warmup,
		"warmup",
		2_000,
		0,
		1_000_000,
		"`number` of events sent before a round's clock starts, up to a tenth of -events",
	)
	count(&o.stored, "stored", 1_000_000, minStored, 20_000_000, "`number` of events in a full store")
	count(&o.endpoints, "endpoints", 2, 2, 5000, "`number` of endpoints that a full store's events came through")
	count(&o.shape.Size, "size", 3<<10, 1, 25*mib, "`bytes` in an event")
	count(&o.shape.Fields, "fields", 0, 0, 100_000, "`number` of extra short fields in an event, within its -size")
	count(
		&o.shape.Customers,
		"customers",
		1_000_000,
		1,
		1_000_000,
		"`number` of customers that the events are spread over",
	)
	count(&o.connections, "connections", 64, 1, 4096, "`number` of connections that send at once")
	count(&o.concurrency, "concurrency", 32, 1, 4096, "`value` of Postern's concurrency option")
	count(&o.rounds, "rounds", 5, 1, 100, "`number` of rounds for each side, or for each operation")
	count(&o.trials, "trials", 1, 1, 10_000, "`number` of times that a fault strikes")
	count(&o.seed, "seed", 1, 0, 1<<30, "`number` that seeds the first trial of damage; the next trial takes the next")
	count(&o.uploads, "uploads", 200, 1, 4096, "`number` of large uploads")
	count(&o.uploadMiB, "upload-size", 8, 1, 25, "`MiB` in each large upload")
	count(&o.diskMiB, "disk", 1200, 256, 1<<20, "`MiB` in a file system that a run makes for itself")
	flags.DurationVar(
		&o.duration,
		"duration",
		time.Second,
		"how long to watch or to send, where a run's description mentions it",
	)
	flags.DurationVar(&o.keep, "keep", 3*time.Second, "value of Postern's keep option in retention")
	flags.DurationVar(&o.settle, "settle", 2*time.Second, "how long to watch for repeats after a round's last event")
	flags.DurationVar(&o.timeout, "timeout", 2*time.Hour, "longest that each run may take")
	flags.BoolVar(
		&o.untimed,
		"untimed",
		false,
		"for a small run or a busy machine: no time or rate fails it, and -dir may be in memory",
	)
	flags.StringVar(
		&o.storeKind,
		"store",
		"",
		"`kind` of store, badger or postgres, for the runs that name none (default badger)",
	)

	// The temporary directory is often tmpfs; the cache seldom is.
	cache, _ := os.UserCacheDir() // validate reports an empty -dir
	flags.StringVar(
		&o.parentDir,
		"dir",
		cache,
		"`directory` on the disk to measure; files of several GB are made under it and removed",
	)
	flags.StringVar(
		&o.clusterDir,
		"postgres-dir",
		"",
		"`directory` for the throwaway PostgreSQL cluster (default: -dir, or /var/tmp for root)",
	)
	flags.StringVar(
		&o.profileDir,
		"profile",
		"",
		"`directory` for CPU profiles of the server in what is timed; a comparison takes them in an extra round",
	)
	flags.StringVar(&o.peerURL, "url", "", "loopback `URL` of a running peer to measure in Postern's place")
	flags.IntVar(&o.peerPID, "pid", 0, "process `ID` of that peer, to report its memory")
	flags.StringVar(&o.appAddr, "app", "", "loopback `host:port` that the peer forwards to")
	flags.StringVar(&o.secretEnv, "secret-env", "", "environment `variable` that holds the peer's signing secret")
	return flags
}

// parse takes flags before, between and after the names.
func parse(flags *flag.FlagSet, args []string) (names []string, err error) {
	for err = flags.Parse(args); err == nil && flags.NArg() > 0; err = flags.Parse(flags.Args()[1:]) {
		names = append(names, flags.Arg(0))
	}
	return names, err
}

// plan returns a trial for each scenario that args name, with the flags in args laid over the scenario's own.
func plan(args []string, out io.Writer) (trials []*trial, err error) {
	names, err := parse(new(options).flags(out), args)
	if err != nil {
		return nil, err
	}
	selected, err := selectScenarios(names)
	for _, s := range selected {
		t := &trial{scenario: s, out: out}
		flags := t.flags(out)
		_, ownErr := parse(flags, strings.Fields(s.ownFlags))
		ownKind := t.storeKind
		_, err = parse(flags, args)
		if err = cmp.Or(ownErr, err, t.validate()); err != nil {
			return nil, err
		}
		if t.peerURL != "" && !s.forPeers {
			return nil, fmt.Errorf("%s cannot go with -url", s.name)
		}
		t.storeKind, t.warmup = cmp.Or(ownKind, t.storeKind, badgerKind), min(t.warmup, t.events/10)
		trials = append(trials, t)
	}
	return trials, err
}

func (o *options) validate() error {
	switch peer := o.peerURL != ""; {
	case o.settle < 0 || min(o.duration, o.keep, o.timeout) <= 0:
		return errors.New("durations must be above zero")
	case o.storeKind != "" && o.storeKind != badgerKind && o.storeKind != postgresKind:
		return errors.New("-store must be badger or postgres")
	case o.parentDir == "":
		return errors.New("-dir must name a directory")
	case !peer && (o.peerPID != 0 || o.appAddr != "" || o.secretEnv != ""):
		return errors.New("-pid, -app and -secret-env need -url")
	case !peer:
		return nil
	case o.appAddr == "" || o.secretEnv == "":
		return errors.New("-url needs -app, where the peer forwards to, and -secret-env")
	case o.peerSecret() == "":
		return fmt.Errorf("-secret-env: %s is empty or unset", o.secretEnv)
	case o.profileDir != "":
		return errors.New("-profile needs Caddy's admin API, so it cannot go with -url")
	}
	return cmp.Or(checkLoopbackURL(o.peerURL), checkLoopbackAddr(o.appAddr))
}

func (o *options) peerSecret() string { return strings.TrimSpace(os.Getenv(o.secretEnv)) }
