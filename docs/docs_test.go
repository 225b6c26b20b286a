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
		case entry.IsDir() && path != root && (entry.Name()[0] == '.' || slices.Contains([]string{"dist", "testaid"}, entry.Name())):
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
		{"reference/policy.md", `\b(?:plain|list|bool|delay)Key\("([a-z-]+)"`, []string{"../idl"}},
		{"reference/settings.md", `"([a-z-]+)"(?:, |\})`, []string{"../internal/settings/keys.go"}},
		{"reference/metrics.md", `(?:counter|CounterVec)\("(\w+)"`, []string{"../propeller"}},
		{"reference/metrics.md", `(?:Fault|ResizeResult) = "([a-z-]+)"`, []string{"../propeller"}},
		{"reference/evidence.md", `Evidence = "([a-z-]+)"`, []string{"../plugin"}},
		{"reference/events.md", `json:"(\w+)`, []string{"../idl/report.go"}},
		{"troubleshooting.md", `Code(?::| +=) "([A-Z][\w:]+)"`, []string{"../propeller", "../internal", "../plugin"}},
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
