package e2e

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	alertRules     = "../deploy/prometheus/alerts.yml"
	alertRuleTests = "../deploy/prometheus/alerts_test.yml"
)

func runPromtool(t *testing.T, args ...string) {
	t.Helper()
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		const reason = "no promtool on PATH; install the prometheus package"
		if os.Getenv("CI") == "true" {
			t.Fatal(reason)
		}
		t.Skip(reason)
	}
	output, err := exec.CommandContext(t.Context(), promtool, args...).CombinedOutput()
	assert.NoError(t, err, "promtool %v:\n%s", args, output)
}

func TestAlertRulesPassPromtool(t *testing.T) {
	t.Parallel()
	runPromtool(t, "check", "rules", alertRules)
	runPromtool(t, "test", "rules", alertRuleTests)
}

// These match the labels of an input series and of an expected alert in alertRuleTests.
var (
	inputSeries    = regexp.MustCompile(`series: '?(\w+)(?:\{(.*?)\}')?`)
	expectedLabels = regexp.MustCompile(`exp_labels: \{ (.*) \}`)
)

// addOperatorLabels rewrites promtool tests for a target of the Prometheus Operator, which has its own
// endpoint label. Postern's is renamed to exported_endpoint, or with honorLabels, overrides the target's.
func addOperatorLabels(tests string, honorLabels bool) string {
	relabel := func(labels, separator string) string {
		switch {
		case !strings.HasPrefix(labels, "endpoint"+separator):
			labels = "endpoint" + separator + `"metrics", ` + labels
		case !honorLabels:
			labels = "endpoint" + separator + `"metrics", exported_` + labels
		}
		return "pod" + separator + `"postern-0", ` + labels
	}
	tests = inputSeries.ReplaceAllStringFunc(tests, func(series string) string {
		groups := inputSeries.FindStringSubmatch(series)
		return "series: '" + groups[1] + "{" + relabel(groups[2], "=") + "}'"
	})
	return expectedLabels.ReplaceAllStringFunc(tests, func(labels string) string {
		return "exp_labels: { " + relabel(expectedLabels.FindStringSubmatch(labels)[1], ": ") + " }"
	})
}

func TestAlertRulesPassPromtoolUnderThePrometheusOperator(t *testing.T) {
	t.Parallel()
	rules, err := os.ReadFile(alertRules)
	require.NoError(t, err)
	tests, err := os.ReadFile(alertRuleTests)
	require.NoError(t, err)
	for _, honorLabels := range []bool{false, true} {
		t.Run(fmt.Sprint("honorLabels=", honorLabels), func(t *testing.T) {
			relabelled := addOperatorLabels(string(tests), honorLabels)
			require.Contains(t, relabelled, `endpoint="metrics", kind="signatures_failing"`)
			require.Equal(t, !honorLabels, strings.Contains(relabelled, `exported_endpoint="busy"`))
			directory := t.TempDir()
			writeFile(t, directory, "alerts.yml", string(rules))
			runPromtool(t, "test", "rules", writeFile(t, directory, "alerts_test.yml", relabelled))
		})
	}
}

// promtool's series are invented, so it would pass a rule on a misspelt name.
func TestAlertRulesSelectRealSeries(t *testing.T) {
	t.Parallel()
	rules, err := os.ReadFile(alertRules)
	require.NoError(t, err)
	app, s := startApp(t), newServer(t)
	s.global = block("postern", "notify http://"+app.addr)
	s.start(endpoint(app.target()))
	scraped := strings.Join(slices.Sorted(maps.Keys(s.scrape())), "\n")

	selectors := regexp.MustCompile(
		metricPrefix+`(\w+)(?:\{(\w+)[=!]~?"([^"]+)"\})?`,
	).FindAllStringSubmatch(
		string(rules),
		-1,
	)
	require.NotEmpty(t, selectors)
	for _, selector := range selectors {
		name, label, values := selector[1], selector[2], selector[3]
		assert.Regexp(t, `(?m)^`+name+`(\{|$)`, scraped)
		for value := range strings.SplitSeq(values, "|") {
			if label != "" {
				assert.Regexp(t, `(?m)^`+name+`\{.*\b`+label+`="`+value+`"`, scraped)
			}
		}
	}
}

func TestAlertRulesAreTestedWithEveryKindOfProblem(t *testing.T) {
	t.Parallel()
	tests, err := os.ReadFile(alertRuleTests)
	require.NoError(t, err)
	s, _ := startQueue(t)

	kinds := 0
	for series := range s.scrape() {
		if strings.HasPrefix(series, "problems{") {
			kinds++
			assert.Contains(t, string(tests), metricPrefix+series)
		}
	}
	assert.Positive(t, kinds)
}
