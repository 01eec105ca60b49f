package main

import (
	"fmt"
	"io"
	"slices"
	"time"
)

// A result holds the figures of one round. Zero means that there is none.
type result struct {
	answered  float64       // events a second, from the first send to the last answer
	delivered float64       // requests a second, from the first send until the apps had the last
	p50, p99  time.Duration // of the sender's wait for an answer
	cpu       time.Duration // the server's, for each event
	memory    int64         // the server's peak anonymous bytes
}

// resultOf describes a batch's answers. It sorts the latencies.
func resultOf(latencies []time.Duration, elapsed time.Duration) result {
	slices.Sort(latencies)
	return result{
		answered: float64(len(latencies)) / elapsed.Seconds(),
		p50:      percentile(latencies, 50),
		p99:      percentile(latencies, 99),
	}
}

// medianResult takes the median of each figure separately.
func medianResult(rounds []result) result {
	return result{
		answered:  median(rounds, answeredRate.of),
		delivered: median(rounds, deliveredRate.of),
		p50:       median(rounds, func(r result) time.Duration { return r.p50 }),
		p99:       median(rounds, func(r result) time.Duration { return r.p99 }),
		cpu:       median(rounds, func(r result) time.Duration { return r.cpu }),
		memory:    median(rounds, func(r result) int64 { return r.memory }),
	}
}

func median[R result | float64, T ~int64 | ~float64](rounds []R, figure func(R) T) T {
	values := make([]T, len(rounds))
	for i, r := range rounds {
		values[i] = figure(r)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// percentile returns the nearest-rank percentile of a sorted, non-empty list.
func percentile(sorted []time.Duration, p int) time.Duration {
	return sorted[(len(sorted)*p+99)/100-1]
}

// The columns have fixed widths, so that each round can be printed as it ends.
const rowFormat = "%-7s %-14s %11s %12s %8s %8s %13s %12s\n"

func printHeading(w io.Writer) {
	fmt.Fprintf(
		w,
		rowFormat,
		"round",
		"server",
		"answered/s",
		"delivered/s",
		"p50 ms",
		"p99 ms",
		"CPU ms/event",
		"RssAnon MiB",
	)
}

func printRow(w io.Writer, round, server string, r result) {
	fmt.Fprintf(
		w,
		rowFormat,
		round,
		server,
		known("%.0f", r.answered),
		known("%.0f", r.delivered),
		known(
			"%.2f",
			milliseconds(r.p50),
		),
		known("%.2f", milliseconds(r.p99)),
		known("%.3f", milliseconds(r.cpu)),
		mebibytes(r.memory),
	)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func mebibytes(size int64) string { return known("%.1f", float64(size)/mib) }

// known formats a figure for which zero means that there is none.
func known(format string, figure float64) string {
	if figure == 0 {
		return "-"
	}
	return fmt.Sprintf(format, figure)
}
