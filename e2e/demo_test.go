package e2e_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// demo returns the command and a function that lists the processes that it has left.
func demo(t *testing.T) (*exec.Cmd, func() []string) {
	dir := t.TempDir()
	cmd := exec.Command(local.Binary("demo"))
	cmd.Dir, cmd.Env = "..", append(os.Environ(), "TMPDIR="+dir)
	return cmd, func() (left []string) {
		processes, err := procfs.AllProcs()
		require.NoError(t, err)
		for _, process := range processes {
			// Each of the demo's processes has its directory in an argument or as the working directory.
			args, _ := process.CmdLine()
			cwd, _ := process.Cwd()
			if slices.ContainsFunc(append(args, cwd), func(text string) bool { return strings.Contains(text, dir) }) {
				left = append(left, strings.Join(args, " "))
			}
		}
		return left
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	cmd, leftBehind := demo(t)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Regexp(t, `(?s)no policy: FAILED.*4 +100Mi +OOMKilled.*1Gi: SUCCEEDED.*3 +400Mi +SUCCEEDED`, string(output))
	assert.Empty(t, leftBehind())
}

func TestDemoCleansUpOnCtrlC(t *testing.T) {
	t.Parallel()
	cmd, leftBehind := demo(t)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "The task needs") {
			break
		}
	}
	assert.GreaterOrEqual(t, len(leftBehind()), 3, "etcd, kube-apiserver and propeller should be running")
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	_, _ = io.Copy(io.Discard, stdout)
	require.Error(t, cmd.Wait())
	assert.Empty(t, leftBehind())
}
