package main

import (
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// terminal returns both ends of a new pseudo-terminal.
func terminal(t *testing.T) (screen, program *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip("this host has no pseudo-terminals:", err)
	}
	t.Cleanup(func() { _ = screen.Close() })
	require.NoError(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	program, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip("this host has no pseudo-terminals:", err)
	}
	return screen, program
}

func TestReportShowsProgressOnlyOnATerminal(t *testing.T) {
	p := newProject(t)
	p.Seed("a", core.WorkflowExecution_SUCCEEDED, ran("align", "a-1Gi", "", 1))
	assert.Empty(t, p.report(t).stderr)

	screen, stderr := terminal(t)
	require.Zero(t, run(t.Context(), p.args, nil, io.Discard, stderr))
	require.NoError(t, stderr.Close())
	shown, _ := io.ReadAll(screen) // The end is an I/O error.
	assert.Regexp(t, `^\r\x1b\[KRead 1 executions, with 1 task runs(?s:.*)\r\x1b\[K$`, string(shown))
}
