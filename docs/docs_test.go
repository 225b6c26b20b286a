// Package docs_test checks the manual against the code.
package docs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/internal/base/version"
)

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

// filesUnder leaves out tests, and what make has put there.
func filesUnder(t *testing.T, root, extension string) (paths []string) {
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && path != root &&
			(entry.Name()[0] == '.' || slices.Contains([]string{"dist", "testaid"}, entry.Name())):
			return fs.SkipDir
		case strings.HasSuffix(path, extension) && !strings.HasSuffix(path, "_test.go"):
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// anchorsIn follows GitHub.
func anchorsIn(page string) (anchors []string) {
	for _, heading := range matches(`(?m)^#+ (.*)`, codeBlock.ReplaceAllString(page, "")) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
	}
	return anchors
}

func assertLeadsSomewhere(t *testing.T, from, dir, link string) {
	file, anchor, _ := strings.Cut(link, "#")
	target := from
	if file != "" {
		target = filepath.Join(dir, file)
	}
	if _, err := os.Stat(target); assert.NoError(t, err, "a link in %s", from) && anchor != "" {
		assert.Contains(t, anchorsIn(read(t, target)), anchor, "a link in %s to %s", from, target)
	}
}

func TestNoLinkIsBroken(t *testing.T) {
	pages := filesUnder(t, "..", ".md")
	require.NotEmpty(t, pages)
	for _, page := range pages {
		for _, link := range matches(`\]\(([^):]+)\)`, codeBlock.ReplaceAllString(read(t, page), "")) {
			assertLeadsSomewhere(t, page, filepath.Dir(page), link)
		}
	}
	alerts := read(t, "../deploy/alerts.yaml")
	runbooks := matches(`runbook_url: \S+/main/(\S+)`, alerts)
	assert.Len(t, runbooks, strings.Count(alerts, "- alert:"))
	for _, link := range runbooks {
		assertLeadsSomewhere(t, "the alerts", "..", link)
	}
}

func TestTheReferenceLacksNothing(t *testing.T) {
	for _, c := range []struct {
		page, pattern string
		sources       []string
	}{
		{page: "reference/policy.md", pattern: `\b(?:plain|list|bool|delay)Key\("([a-z-]+)"`, sources: []string{"../idl"}},
		{page: "reference/settings.md", pattern: `"([a-z-]+)"(?:, |\})`, sources: []string{"../internal/settings/keys.go"}},
		{page: "reference/metrics.md", pattern: `(?:counter|CounterVec)\("(\w+)"`, sources: []string{"../propeller"}},
		{page: "reference/metrics.md", pattern: `(?:Fault|ResizeResult) = "([a-z-]+)"`, sources: []string{"../propeller"}},
		{page: "reference/evidence.md", pattern: `Evidence = "([a-z-]+)"`, sources: []string{"../plugin"}},
		{page: "reference/events.md", pattern: `json:"(\w+)`, sources: []string{"../idl/report.go"}},
		{
			page: "troubleshooting.md", pattern: `Code(?::| +=) "([A-Z][\w:]+)"`,
			sources: []string{"../propeller", "../internal", "../plugin"},
		},
	} {
		var names []string
		for _, source := range c.sources {
			for _, file := range filesUnder(t, source, ".go") {
				names = append(names, matches(c.pattern, read(t, file))...)
			}
		}
		require.NotEmpty(t, names, c.pattern)
		page := read(t, c.page)
		for _, name := range names {
			assert.True(t, regexp.MustCompile("[`.]"+name+"`").MatchString(page), "%s lacks `%s`", c.page, name)
		}
	}
}

// Python snippets are run by python/tests/test_docs.py.
func TestEachGoSnippetIsFromAFileThatCompiles(t *testing.T) {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	var source string
	for _, file := range append(filesUnder(t, "..", ".go"), "api_test.go") {
		source += squeeze(read(t, file))
	}
	count := 0
	for _, page := range filesUnder(t, "..", ".md") {
		for _, snippet := range matches("(?s)```go\n(.*?)```", read(t, page)) {
			count++
			found := strings.Contains(source, squeeze(snippet)) // assert.Contains would print all the source.
			assert.True(t, found, "%s has a snippet from no file:\n%s", page, snippet)
		}
	}
	assert.Positive(t, count)
}

func TestThereIsOneVersion(t *testing.T) {
	assert.Equal(t, []string{version.Number}, matches(`(?m)^version = "(.*)"`, read(t, "../python/pyproject.toml")))
	assert.Equal(t, version.Number, matches(`(?m)^## (\d.*)`, read(t, "../CHANGELOG.md"))[0])
	for _, file := range append(filesUnder(t, "..", ".md"), filesUnder(t, "../deploy", ".yaml")...) {
		for _, named := range matches(`(?:tag: |oom:|flyte_oom-|flyte-oom )"?(0\.\d+\.\d+)`, read(t, file)) {
			assert.Equal(t, version.Number, named, file)
		}
	}
}
