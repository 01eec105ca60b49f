package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/caddy-postern/postern/internal/endpoint"
)

// A scenario is one benchmark or fault run.
type scenario struct {
	name, about string
	// ownFlags are its full size, where that is not the flags' default.
	ownFlags string
	// run returns an error if it cannot go on. A figure that misses its bound
	// goes to [trial.check], so that the rest are still measured.
	run func(context.Context, *trial) error
	// forPeers is whether another server could do the work.
	forPeers bool
}

// speedRows have a target for their ratio, and one for their memory together. The first is the default scenario.
var speedRows = []scenario{
	{"deliver", "delivered events, against reverse_proxy", "", compare(queue, plainProxy, deliveredRate, 0.65), true},
	{
		"deliver-defaults",
		"the same with default options",
		defaultConcurrency,
		compare(queue, plainProxy, deliveredRate, 0.50),
		true,
	},
	{
		"deliver-30k",
		"deliver at 30 KB",
		"-size=30720 -events=8000",
		compare(queue, plainProxy, deliveredRate, 0.55),
		true,
	},
	{
		"deliver-fields",
		"the same, pretty-printed with 1,000 short fields",
		"-size=30720 -fields=1000 -events=8000",
		compare(queue, plainProxy, deliveredRate, 0.45),
		true,
	},
	{
		"one-connection",
		"deliver from one sender",
		"-connections=1 -events=3000",
		compare(queue, plainProxy, deliveredRate, 0.42),
		true,
	},
	{
		"app-down",
		"acknowledged events with the app down, against reverse_proxy",
		"-events=30000",
		compare(outage, plainProxy, answeredRate, 1.3),
		false,
	},
	{"inline", "inline events, against reverse_proxy", "", compare(inline, plainProxy, deliveredRate, 0.50), false},
	{
		"duplicate",
		"answered duplicates, against respond",
		"-events=50000",
		compare(duplicates, respond, answeredRate, 0.55),
		false,
	},
	{
		"postgres",
		"deliver on PostgreSQL",
		"-store=postgres -events=8000",
		compare(queue, plainProxy, deliveredRate, 0.33),
		false,
	},
}

// table holds the headline figures.
var table = slices.Concat(speedRows, []scenario{
	{
		"forged",
		"refused forgeries, against respond",
		"-events=60000",
		compare(forgeries, respond, answeredRate, 0.6),
		false,
	},
	{
		"latency",
		"the answer's p99 at 1,000 events a second, against one append and sync",
		"-events=3000",
		compare(paced, bareDisk, slowAnswer, 0),
		true,
	},
	{"idle", "CPU use with 100 idle endpoints for -duration", "-duration=30s", idle, false},
})

// moreBenchmarks are the other shapes of load, the features, and the operator's work.
var moreBenchmarks = []scenario{
	{
		"deliver-300k",
		"deliver at 300 KB",
		"-size=307200 -events=1200",
		compare(queue, plainProxy, deliveredRate, 0.45),
		true,
	},
	// More connections would only wait for room among the uploads.
	{
		"deliver-25m",
		"deliver at 25 MB",
		"-size=25000000 -events=20 -connections=4",
		compare(queue, plainProxy, deliveredRate, 0),
		true,
	},
	{
		"slow-neighbour",
		"deliver beside an endpoint whose app is slow, against alone",
		"",
		compare(besideSlow, queue, deliveredRate, 0),
		false,
	},
	{
		"three-targets",
		"requests delivered and bytes stored with three targets, against one",
		"",
		compare(threeTargets, oneTarget, deliveredRate, 1.3),
		false,
	},
	{
		"when",
		"deliver with a when on a body field, against none",
		"",
		compare(filtering, plain, deliveredRate, 0.85),
		false,
	},
	{"encrypt", "deliver with encrypt, against none", "", compare(encrypting, plain, deliveredRate, 0.90), false},
	{
		"postgres-full",
		"deliver on PostgreSQL beside -stored finished events, against none",
		"-store=postgres -events=8000",
		compareFullDatabase,
		false,
	},
	{
		"slow-targets",
		"memory while 40 slow targets get -uploads large events",
		"-uploads=4 -size=9437184 -duration=3s",
		measureSlowTargets,
		false,
	},
	{"start", "CPU time and memory to start -endpoints endpoints", "-endpoints=5000", measureStart, false},

	{
		"drain",
		"the rate at which a backlog goes out, and whether it is steady",
		"-events=1000000 -rounds=1",
		drain(0),
		false,
	},
	{
		"one-customer",
		"the same for one customer's events, which go one at a time",
		"-events=100000 -customers=1 -rounds=1",
		drain(0),
		false,
	},
	{
		"one-customer-postgres",
		"the same on PostgreSQL",
		"-store=postgres -events=100000 -customers=1 -rounds=1",
		drain(500),
		false,
	},
	{
		"postgres-snapshot",
		"drain on PostgreSQL beside an open snapshot, against none",
		"-store=postgres -events=200000 -rounds=3",
		compare(besideSnapshot, draining, deliveredRate, 0),
		false,
	},

	{"replay", "a replay of -events, against a tenth as many", "-events=100000", atTwoSizes(timeReplay), false},
	{
		"backup",
		"a backup and a restore of -events, against a tenth as many",
		"-events=100000",
		atTwoSizes(timeBackup),
		false,
	},
	{
		"operate",
		"commands, the admin API and console pages on -stored events",
		"",
		operate(everyOperation, operateTarget),
		false,
	},
	{"operate-postgres", "the same on PostgreSQL", "-store=postgres", operate(everyOperation, operateTarget), false},
	{
		"operate-endpoints",
		"operate with many endpoints",
		"-endpoints=500",
		operate(everyOperation, operateTarget),
		false,
	},
	{
		"operate-text",
		"the same three, searching the bodies with --text",
		"",
		operate(textOperations, textTarget),
		false,
	},
}

var defaultConcurrency = fmt.Sprint("-concurrency=", endpoint.DefaultConcurrency)

const (
	// One connection lays the store's files out alike in every run, so that a seed hits the same place.
	damageFlags = "-store=badger -trials=2000 -events=120 -connections=1 -concurrency=4"
	stallFlags  = "-events=500 -size=1048576 -connections=100 -concurrency=4"
)

var faults = []scenario{
	{
		"kill",
		"SIGKILL after up to -duration of load",
		"-trials=2000 -duration=250ms -connections=8 -concurrency=4",
		kill,
		false,
	},
	{
		"power-cut",
		"an ext4 image shut down after up to -duration of load; needs root",
		"-store=badger -trials=200 -duration=250ms -connections=8 -concurrency=4 -disk=8192",
		powerCut,
		false,
	},
	{
		"damage-index",
		"a flipped bit, a truncation or a deleted file in index/",
		damageFlags,
		damageTrials(damageIndex),
		false,
	},
	{"damage-segments", "a flipped bit or a truncation in segments/", damageFlags, damageTrials(damageSegment), false},
	{
		"rebuild",
		"a backlog whose index is deleted, beside ordinary restarts",
		"-store=badger -events=1000000 -concurrency=4",
		rebuild,
		false,
	},
	{
		"stalled-disk",
		"uploads to a store on a frozen ext4 image; needs root",
		"-store=badger " + stallFlags,
		stalledStore,
		false,
	},
	{
		"stalled-database",
		"uploads to a PostgreSQL cluster that SIGSTOP has stopped",
		"-store=postgres " + stallFlags,
		stalledStore,
		false,
	},
	{
		"postgres-pause",
		"SIGSTOP for 12 to 22 s under two nodes, with -events before and after",
		"-store=postgres -trials=9 -events=500 -connections=8 -concurrency=16",
		postgresPause,
		false,
	},
	{
		"stop-stalled",
		"SIGTERM under load with the disk frozen, which needs root, or with -store=postgres the cluster stopped",
		"-events=200 -connections=8 -concurrency=4",
		stopStalled,
		false,
	},
	{
		"stop-emptied",
		"SIGTERM under load, up to -duration after the store's directory was emptied",
		"-store=badger -trials=20 -events=200 -connections=8 -concurrency=4",
		stopEmptied,
		false,
	},
	{
		"full-disk",
		"a tmpfs filled by intake, then by another program; needs root",
		"-store=badger -connections=32 -concurrency=4",
		fullDisk,
		false,
	},
	{"stalled-uploads", "large uploads that stop just short of their end", "-concurrency=4", stalledUploads, false},
	{"backlog", "a long queue while the app is down, and a restart", "-events=1000000 -concurrency=4", backlog, false},
	{
		"retention",
		"-events spread over -duration, with a short -keep",
		"-store=badger -events=30000 -duration=1m -connections=8 -concurrency=4",
		retention,
		false,
	},
}

// groups are the names that stand for several scenarios.
var groups = map[string][]scenario{
	"memory":     speedRows,
	"table":      table,
	"benchmarks": slices.Concat(table, moreBenchmarks),
	"faults":     faults,
	"all":        slices.Concat(table, moreBenchmarks, faults),
}

func selectScenarios(names []string) (selected []scenario, err error) {
	if len(names) == 0 {
		return table[:1], nil
	}
	for _, name := range names {
		if i := slices.IndexFunc(groups["all"], func(s scenario) bool { return s.name == name }); i >= 0 {
			selected = append(selected, groups["all"][i])
		} else if groups[name] != nil {
			selected = append(selected, groups[name]...)
		} else {
			return nil, fmt.Errorf("no run is named %q; -help lists them", name)
		}
	}
	return selected, nil
}

func printScenarios(w io.Writer) {
	fmt.Fprint(
		w,
		"Usage: go run ./bench [flags] [name...]\n\nA name is one of those below, or table, benchmarks, faults or all. The default is deliver.\n"+
			"The name memory runs the rows from deliver to postgres. Any run of those ends with their peak memory.\n"+
			"The flags under a name are its own. Yours win over them, except over -store.\n",
	)
	headings := []string{"The table of headline benchmarks", "More benchmarks", "Fault runs"}
	for i, list := range [][]scenario{table, moreBenchmarks, faults} {
		fmt.Fprintf(w, "\n%s:\n", headings[i])
		for _, s := range list {
			fmt.Fprintf(w, "  %-22s %s\n", s.name, s.about)
			if s.ownFlags != "" {
				fmt.Fprintf(w, "  %-22s   %s\n", "", s.ownFlags)
			}
		}
	}
	fmt.Fprint(w, "\nFlags:\n")
}
