package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/caddy-postern/postern/internal/plaintext"
)

// A printer is the only way by which text reaches the terminal, so that no
// sender's escape can. Consecutive rows line up in columns.
type printer struct{ table *tabwriter.Writer }

func (p printer) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = plaintext.Line(cell)
	}
	fmt.Fprintln(p.table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

func (p printer) linef(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

// field prints an indented name and value, unless the value is empty.
func (p printer) field(name, value string) {
	if value != "" {
		p.row("  "+name, value)
	}
}

func printTo(out io.Writer, show func(printer)) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	show(printer{table})
	return table.Flush()
}

// report prints result as a line of JSON under --json, and otherwise through show.
func report[T any](cmd *cobra.Command, result T, show func(printer)) error {
	if asJSON, _ := cmd.Flags().GetBool("json"); !asJSON {
		return printTo(cmd.OutOrStdout(), show)
	}
	encoded, err := json.Marshal(result)
	if err == nil {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), plaintext.JSON(string(encoded)))
	}
	return err
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func timeAndAge(t *time.Time) string {
	if t == nil {
		return ""
	}
	return timestamp(*t) + " (" + humanize.Time(*t) + ")"
}

func seconds(value float64) time.Duration { return time.Duration(value * float64(time.Second)) }

// A progressBar appears on the terminal once a job turns out to have several steps.
type progressBar struct {
	name string
	bar  *progressbar.ProgressBar
	// decided is set once there is a bar, or it is known that none can be drawn.
	decided bool
}

// show draws a spinner when the total is zero.
func (p *progressBar) show(done, total int) {
	if p.bar != nil && p.bar.GetMax() != total && total != 0 {
		p.clear()
		p.bar, p.decided = nil, false
	}
	if !p.decided && done != total {
		p.decided = true
		if isTerminal(os.Stderr) {
			p.bar = progressbar.NewOptions(
				cmp.Or(total, -1),
				progressbar.OptionSetWriter(os.Stderr),
				progressbar.OptionSetDescription(p.name),
				progressbar.OptionShowCount(),
				progressbar.OptionClearOnFinish(),
				progressbar.OptionThrottle(100*time.Millisecond),
			)
		}
	}
	if p.bar != nil {
		_ = p.bar.Set(done) // only the drawing can fail
	}
}

func (p *progressBar) clear() {
	if p.bar != nil {
		_ = p.bar.Finish() // as in show
	}
}

// joinSome joins the parts that are not empty.
func joinSome(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
