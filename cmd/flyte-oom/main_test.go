package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

type result struct {
	code           int
	stdout, stderr string
}

func cli(t *testing.T, stdin string, args ...string) result {
	// No test may find a real flytectl config.
	t.Setenv("HOME", t.TempDir())
	t.Setenv("FLYTECTL_CONFIG", "")
	var stdout, stderr bytes.Buffer
	code := run(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
	return result{code, stdout.String(), stderr.String()}
}

func (r result) decode(t *testing.T, into any) {
	t.Helper()
	require.Zero(t, r.code, r.stderr)
	require.NoError(t, json.Unmarshal([]byte(r.stdout), into))
}

func (r result) isRefusal(t *testing.T, cause string) {
	t.Helper()
	assert.Equal(t, exitBadInput, r.code, cause)
	assert.Contains(t, r.stderr, cause)
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// asPeopleSaveIt gives the text in the encodings and line ends of common editors.
func asPeopleSaveIt(t *testing.T, text string) []string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	return []string{crlf, "\ufeff" + text, utf16, strings.TrimSpace(text), "\n" + text + "\n\n"}
}

func TestMistakesOnTheCommandLine(t *testing.T) {
	cli(t, "", "explian").isRefusal(t, "Did you mean this?")
	cli(t, "", "check", "-o", "xml").isRefusal(t, "must be text or json")
	cli(t, "", "check", "--platform-limit", "16gi").isRefusal(t, "did you mean 16Gi")
	cli(t, "", "check", "--policy-file", "missing").isRefusal(t, "no such file")
	cli(t, strings.Repeat(" ", 16<<20+1), "replay", "-").isRefusal(t, "standard input is larger than 16 MiB")
	cli(t, "", "check", "--policy", strings.Repeat("x", 16<<10+1)).isRefusal(t, "16 KiB")
}

func TestVersion(t *testing.T) {
	assert.Regexp(t, `^flyte-oom version \S+`, cli(t, "", "--version").stdout)
}

func TestHistoryNamesWhatItLacks(t *testing.T) {
	cli(t, "", "history").isRefusal(t, "-p and -d")
	cli(t, "", "history", "-p", "p", "-d", "d").isRefusal(t, "--propeller-config")
	cli(t, goodConfig, "history", "-p", "p", "-d", "d", "--propeller-config", "-").isRefusal(t, "found no storage.type")
	cli(t, goodConfig, "history", "-p", "p", "-d", "d", "--propeller-config", "-", "--forget").isRefusal(t,
		"name the task")
}

func TestAHugeFileIsRefusedUnread(t *testing.T) {
	numbers, items := "a: ["+strings.Repeat("1,", 1<<20)+"]", "items: ["+strings.Repeat("{},", 1<<20)+"]"
	cli(t, numbers, "check", "--propeller-config", "-").isRefusal(t, "larger than 1 MiB")
	cli(t, numbers, "history", "-p", "p", "-d", "d", "--propeller-config", "-").isRefusal(t, "larger than 1 MiB")
	cli(t, items, "explain", "--pod", "-", "--policy", "factor=2").isRefusal(t, "larger than 1 MiB")
}
