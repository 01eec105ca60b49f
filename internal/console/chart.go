package console

import (
	"fmt"
	"strings"
	"time"

	"github.com/caddy-postern/postern/internal/monitor"
)

// Heights in pixels, which chart.html shares. Widths are percentages, so the
// chart stretches with its card while its text stays one size.
const (
	outcomesHeight = 104.0
	depthHeight    = 40.0
	// minBarHeight keeps one failure visible among thousands of successes.
	minBarHeight = 2.0
	// minSideHeight is the room that a side's label needs.
	minSideHeight = 16.0
)

var rangeNames = map[string]string{"1h": "hour", "24h": "24 hours", "7d": "7 days"}

// A chart shows a range of time. Trouble hangs below the axis, so that
// telling it from success does not depend on colour.
type chart struct {
	// Range and Step are in words.
	Range, Step string
	Choices     []choice
	// Partial is set if the store's figures could not be read.
	Partial bool
	Columns []column
	Ticks   []tick
	// Axis is the height of zero. Above and Below are the tallest column on each side.
	Axis         float64
	Above, Below int
	BarWidth     float64
	Total        monitor.Figures
	// Depth is an SVG path, in a box that is 100 wide.
	Depth string
}

type choice struct {
	Name, Link string
	Current    bool
}

// A column is one step.
type column struct {
	monitor.Interval
	X    float64
	Bars []bar
}

type bar struct {
	Class     string
	Y, Height float64
}

type tick struct {
	X     float64
	Label string
}

func newChart(span monitor.Range, intervals []monitor.Interval) chart {
	c := chart{
		Range: rangeNames[span.Name],
		Step:  map[string]string{"1h": "minute", "24h": "half hour", "7d": "3 hours"}[span.Name],
	}
	for _, m := range intervals {
		c.Above, c.Below = max(c.Above, m.Delivered+m.Duplicates+m.Skipped), max(c.Below, m.Failed+m.Refused)
		c.Total.Add(m.Figures)
	}
	// Both sides share a scale, unless that leaves one of them too thin to read.
	c.Axis = outcomesHeight
	if c.Below > 0 {
		share := float64(c.Above) / float64(c.Above+c.Below)
		c.Axis = min(max(outcomesHeight*share, minSideHeight), outcomesHeight-minSideHeight)
	}
	up, down := c.Axis/float64(max(c.Above, 1)), (outcomesHeight-c.Axis)/float64(max(c.Below, 1))

	var depth strings.Builder
	fmt.Fprintf(&depth, "M0 %g", depthHeight)
	width := 100 / float64(len(intervals))
	c.BarWidth = 0.78 * width
	between, label := 8*span.Step, "15:04"
	if between == 24*time.Hour {
		label = "Jan 2"
	} else if between < time.Hour {
		between = 10 * time.Minute
	}
	for i, m := range intervals {
		col := column{Interval: m, X: float64(i) * width}
		top := col.stack("delivered", c.Axis, -up*float64(m.Delivered))
		col.stack("skipped", top, -up*float64(m.Duplicates+m.Skipped))
		bottom := col.stack("failed", c.Axis+1, down*float64(m.Failed))
		col.stack("refused", bottom, down*float64(m.Refused))
		c.Columns = append(c.Columns, col)

		fmt.Fprintf(
			&depth,
			"V%.1fH%.2f",
			depthHeight*(1-float64(m.Pending)/float64(max(c.Total.Pending, 1))),
			col.X+width,
		)
		// A label at the very edge would hang out of the card.
		if m.Start.Truncate(between).Equal(m.Start) && col.X < 96 {
			c.Ticks = append(c.Ticks, tick{col.X + width/2, m.Start.Format(label)})
		}
	}
	c.Depth = depth.String()
	return c
}

// stack adds a bar that starts at y, upwards if length is negative, and returns where it ends.
func (c *column) stack(class string, y, length float64) float64 {
	switch {
	case length < 0:
		length = min(length, -minBarHeight)
		c.Bars = append(c.Bars, bar{class, y + length, -length})
	case length > 0:
		length = max(length, minBarHeight)
		c.Bars = append(c.Bars, bar{class, y, length})
	}
	return y + length
}

// Quiet reports whether there is nothing to draw.
func (c chart) Quiet() bool { return c.Above+c.Below+c.Total.Accepted+c.Total.Pending == 0 }
