package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
)

// memoryTarget is for the rows of the table.
const memoryTarget = 96 * mib

// A side is one of the two things that a benchmark compares.
type side struct {
	name string
	play func(ctx context.Context, t *trial, name string) (result, error)
}

// A figure is what a benchmark takes the ratio of.
type figure struct {
	name string
	of   func(result) float64
}

var (
	deliveredRate = figure{"delivered rate", func(r result) float64 { return r.delivered }}
	answeredRate  = figure{"answered rate", func(r result) float64 { return r.answered }}
	slowAnswer    = figure{"p99", func(r result) float64 { return r.p99.Seconds() }}
)

// compare returns a benchmark that plays two sides in turn, so that a machine whose
// speed drifts treats them alike. Target is the least ratio that is aimed at, or zero.
func compare(work, baseline side, compared figure, target float64) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		sides := []side{baseline, work}
		if t.peerURL != "" {
			sides[1].name = peer
		}
		t.note(
			"%d events of %d bytes on %d connections, concurrency %d, store %s",
			t.events,
			t.shape.Size,
			t.connections,
			t.concurrency,
			t.storeKind,
		)
		results, err := t.alternate(ctx, sides)
		if err != nil {
			return err
		}
		t.printRatio(compared, target, results[1], results[0])
		t.peakMemory = slices.MaxFunc(
			results[1],
			func(a, b result) int { return cmp.Compare(a.memory, b.memory) },
		).memory
		t.note("peak memory: %s MiB", mebibytes(t.peakMemory))
		return nil
	}
}

// printMemoryRow gives the highest peak among those of the trials that are in speedRows.
func printMemoryRow(trials []*trial) {
	trials = slices.DeleteFunc(slices.Clone(trials), func(t *trial) bool {
		return t.peakMemory == 0 ||
			!slices.ContainsFunc(speedRows, func(row scenario) bool { return row.name == t.name })
	})
	if len(trials) > 0 {
		t := slices.MaxFunc(trials, func(a, b *trial) int { return cmp.Compare(a.peakMemory, b.peakMemory) })
		fmt.Fprintf(t.out, "\nmemory: the peak in %d of its %d rows\n", len(trials), len(speedRows))
		t.target(
			t.peakMemory <= memoryTarget,
			"%s MiB, in %s; target: at most %d",
			mebibytes(t.peakMemory),
			t.name,
			memoryTarget/mib,
		)
	}
}

// alternate returns each side's rounds.
func (t *trial) alternate(ctx context.Context, sides []side) ([][]result, error) {
	// Profiles get a round of their own, so that they cost the figures nothing.
	profileDir := t.profileDir
	t.profileDir = ""
	results := make([][]result, len(sides))
	printHeading(t.out)
	for n := 1; n <= t.rounds; n++ {
		for i, s := range sides {
			res, err := t.play(ctx, s)
			if err != nil {
				return nil, fmt.Errorf("%s, round %d: %w", s.name, n, err)
			}
			results[i] = append(results[i], res)
			printRow(t.out, strconv.Itoa(n), s.name, res)
		}
	}
	t.profileDir = profileDir
	for i, s := range sides {
		printRow(t.out, "median", s.name, medianResult(results[i]))
	}
	for i := 0; i < len(sides) && profileDir != ""; i++ {
		if _, err := t.play(ctx, sides[i]); err != nil {
			return nil, fmt.Errorf("profiling %s: %w", sides[i].name, err)
		}
	}
	return results, nil
}

// play gives each round its own server and store, so that one side's background work cannot slow the other.
func (t *trial) play(ctx context.Context, s side) (res result, err error) {
	err = t.scope(func() (err error) {
		res, err = s.play(ctx, t, s.name)
		return err
	})
	return res, err
}

// printRatio gives the ratio of the medians, and its range over the rounds to show how noisy the machine was.
func (t *trial) printRatio(compared figure, target float64, work, baseline []result) {
	ratios := make([]float64, len(work))
	for i := range work {
		ratios[i] = compared.of(work[i]) / compared.of(baseline[i])
	}
	ratio := median(work, compared.of) / median(baseline, compared.of)
	line := fmt.Sprintf(
		"ratio of %s: %.2f (rounds: %.2f to %.2f)",
		compared.name,
		ratio,
		slices.Min(ratios),
		slices.Max(ratios),
	)
	if target == 0 {
		t.note("%s", line)
	} else {
		t.target(ratio >= target, "%s; target: at least %.2f", line, target)
	}
}
