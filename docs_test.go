package postern

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/caddy-postern/postern/internal/alert"
)

var (
	// docsReference matches a page's path from the repository's root, as comments, messages and rules write it.
	docsReference = regexp.MustCompile(`(?:^|[^\w/]|\.\./)(docs/[\w/-]+\.md(?:#[\w-]+)?)`)
	// anchorPunctuation is what GitHub removes from a heading to make its anchor.
	anchorPunctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
	alertName         = regexp.MustCompile(`(?m)^ +- alert: `)
	runbookAnnotation = regexp.MustCompile(`(?m)^ +runbook: (\S+#\S+)$`)
)

type markdownPage struct{ links, anchors []string }

// parseMarkdown collects links, images and heading anchors. It ignores what only resembles them in code.
func parseMarkdown(t *testing.T, content string) markdownPage {
	source := []byte(content)
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	var page markdownPage
	headingCounts := map[string]int{}
	require.NoError(t, ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Link:
			page.links = append(page.links, string(node.Destination))
		case *ast.Image:
			page.links = append(page.links, string(node.Destination))
		case *ast.Heading:
			title := strings.ToLower(string(node.Lines().Value(source)))
			anchor := strings.ReplaceAll(anchorPunctuation.ReplaceAllString(title, ""), " ", "-")
			headingCounts[anchor]++
			if count := headingCounts[anchor]; count > 1 {
				anchor = fmt.Sprint(anchor, "-", count-1)
			}
			page.anchors = append(page.anchors, anchor)
		}
		return ast.WalkContinue, nil
	}))
	return page
}

// checkLink returns an error if link, relative to the file at base, names a missing file or anchor.
// It does not check a link to another site.
func checkLink(t *testing.T, base, link string) error {
	parsed, err := url.Parse(link)
	if err != nil || parsed.IsAbs() {
		return err
	}
	target := base
	if parsed.Path != "" {
		target = path.Join(path.Dir(base), parsed.Path)
	}
	if _, err := os.Stat(target); err != nil {
		return err
	}
	if parsed.Fragment != "" && !slices.Contains(parseMarkdown(t, readFile(t, target)).anchors, parsed.Fragment) {
		return fmt.Errorf("%s has no anchor %q", target, parsed.Fragment)
	}
	return nil
}

// listFiles returns the repository's files with one of these extensions, without fixtures and build output.
func listFiles(t *testing.T, extensions ...string) (files []string) {
	require.NoError(t, fs.WalkDir(os.DirFS("."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist", "testdata"}, entry.Name()):
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains(extensions, path.Ext(name)):
			files = append(files, name)
		}
		return nil
	}))
	require.NotEmpty(t, files)
	return files
}

func TestParseMarkdownIgnoresCodeAndNumbersRepeatedHeadings(t *testing.T) {
	page := parseMarkdown(t, "# Is `keep` set?\n```sh\n# comment [a](code.md)\n```\n# Is `keep` set?\n"+
		"[inline](a.md#b), [reference] and ![image](c.png)\n\n[reference]: d.md\n")
	assert.Equal(t, []string{"is-keep-set", "is-keep-set-1"}, page.anchors)
	assert.Equal(t, []string{"a.md#b", "d.md", "c.png"}, page.links)
}

func TestEveryLinkInTheDocsResolves(t *testing.T) {
	for _, file := range listFiles(t, ".md") {
		for _, link := range parseMarkdown(t, readFile(t, file)).links {
			assert.NoError(t, checkLink(t, file, link), "in %s", file)
		}
	}
}

func TestEveryReferenceToTheDocsResolves(t *testing.T) {
	for _, file := range listFiles(t, ".go", ".html", ".yml", ".yaml", ".service", ".sh", ".example") {
		for _, reference := range docsReference.FindAllStringSubmatch(readFile(t, file), -1) {
			assert.NoError(t, checkLink(t, "README.md", reference[1]), "in %s", file)
		}
	}
}

func TestEveryAlertRuleLinksToASection(t *testing.T) {
	rules := alertName.Split(readFile(t, "deploy/prometheus/alerts.yml"), -1)[1:]
	require.NotEmpty(t, rules)
	for _, rule := range rules {
		name, _, _ := strings.Cut(rule, "\n")
		annotation := runbookAnnotation.FindStringSubmatch(rule)
		if assert.NotNil(t, annotation, "%s has no runbook annotation with an anchor", name) {
			assert.NoError(t, checkLink(t, "README.md", annotation[1]), "in %s", name)
		}
	}
}

func TestEveryKindOfProblemHasARowInTheDocs(t *testing.T) {
	page := readFile(t, "docs/alerts.md")
	for _, kind := range alert.ListKinds() {
		row := regexp.MustCompile("(?m)^\\| [^|]*`" + string(kind) + "`")
		assert.True(t, row.MatchString(page), "docs/alerts.md has no row for %s", kind)
	}
}
