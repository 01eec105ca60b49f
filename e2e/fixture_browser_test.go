package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// browserTimeout bounds a browser's whole life, a cold start included.
const browserTimeout = 2 * time.Minute

// browserSlots keeps parallel tests from starving the ones that measure time.
var browserSlots = make(chan struct{}, 1)

// browser is a headless Chromium whose methods fail the test when they fail.
// When the test ends, no page may have broken its Content-Security-Policy.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu         sync.Mutex
	violations []string
}

func findChromium(t *testing.T) string {
	t.Helper()
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	const reason = "no chromium, chromium-browser or google-chrome on PATH; install the chromium package"
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
	return ""
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	// With no UserDataDir, chromedp makes a fresh profile and removes it afterwards.
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(
			findChromium(t),
		),
		chromedp.WindowSize(1280, 900),
		chromedp.Flag("no-sandbox", os.Getuid() == 0),
	}
	for _, flag := range []string{
		"headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update", "disable-sync",
	} {
		options = append(options, chromedp.Flag(flag, true))
	}
	browserSlots <- struct{}{}
	t.Cleanup(func() { <-browserSlots })

	b := &browser{t: t}
	// The test's own context ends before cleanup, too early for a clean exit.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), browserTimeout)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	b.ctx, _ = chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		added, ok := event.(*cdplog.EventEntryAdded)
		if ok && strings.Contains(added.Entry.Text, "Content Security Policy") {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.violations = append(b.violations, added.Entry.Text)
		}
	}))
	t.Cleanup(func() {
		assert.NoError(t, chromedp.Cancel(b.ctx))
		assert.Empty(t, b.takeViolations())
	})
	b.do() // starts it
	return b
}

// takeViolations returns the CSP violations since it was last called.
func (b *browser) takeViolations() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := b.violations
	b.violations = nil
	return taken
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

// load runs a step that leads to a page, and returns that page's status.
func (b *browser) load(step chromedp.Action[chromedp.Void]) int {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, step)
	require.NoError(b.t, err)
	return int(response.Status)
}

func (b *browser) open(url string) {
	b.t.Helper()
	require.Equal(b.t, http.StatusOK, b.load(chromedp.Navigate(url)), url)
}

func (b *browser) refresh() {
	b.t.Helper()
	require.Equal(b.t, http.StatusOK, b.load(chromedp.Reload()))
}

// press follows the first link or button whose text begins with label.
func (b *browser) press(label string) {
	b.t.Helper()
	find := fmt.Sprintf(
		`[...document.querySelectorAll("a, button")].find(e => e.textContent.replace(/\s+/g, " ").trim().startsWith(%q))`,
		label,
	)
	require.True(b.t, evaluate[bool](b, "!!"+find), "nothing to press for %q in:\n%s", label, b.text("body"))
	require.Equal(b.t, http.StatusOK, b.load(chromedp.Click(chromedp.JSPath(find))), label)
}

// fill sets the field with this name.
func (b *browser) fill(name, value string) {
	b.t.Helper()
	require.Equal(
		b.t,
		value,
		evaluate[string](
			b,
			fmt.Sprintf(`(e => (e.value = %q, e.value))(document.getElementsByName(%q)[0])`, value, name),
		),
	)
}

// text returns the text of all that selector matches, with white space collapsed.
func (b *browser) text(selector string) string {
	b.t.Helper()
	all := evaluate[string](
		b,
		fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.textContent).join(" ")`, selector),
	)
	return strings.Join(strings.Fields(all), " ")
}

// await waits for a live page to show the text.
func (b *browser) await(selector, expected string) {
	b.t.Helper()
	for deadline := time.Now().Add(waitTimeout); !strings.Contains(b.text(selector), expected); time.Sleep(100 * time.Millisecond) {
		require.True(b.t, time.Now().Before(deadline), "%s has %q and not %q", selector, b.text(selector), expected)
	}
}

func (b *browser) count(selector string) int {
	b.t.Helper()
	return evaluate[int](b, fmt.Sprintf(`document.querySelectorAll(%q).length`, selector))
}

func evaluate[T any](b *browser, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	require.NoError(b.t, err, expression)
	return value
}
