package e2e_test

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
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
	assert.Regexp(t, `(?s)no policy: FAILED.*1 +100Mi +OOMKilled.*1Gi: SUCCEEDED.*3 +400Mi +SUCCEEDED`, string(output))
	assert.Empty(t, leftBehind())
}

func TestDemoFailsWhenTheRunsDoNotGoAsItSays(t *testing.T) {
	t.Parallel()
	// In this copy of the repository, the task needs no memory.
	root := t.TempDir()
	tools, err := filepath.Abs("../.tools")
	require.NoError(t, err)
	require.NoError(t, errors.Join(
		os.Symlink(tools, filepath.Join(root, ".tools")),
		os.Mkdir(filepath.Join(root, "bin"), 0o700),
		os.Symlink(local.Binary("flytepropeller"), filepath.Join(root, "bin", "flytepropeller")),
		os.WriteFile(filepath.Join(root, "bin", "hog"), []byte("#!/bin/sh\n"), 0o700),
	))
	cmd, leftBehind := demo(t)
	cmd.Dir = root
	output, err := cmd.CombinedOutput()
	require.EqualError(t, err, "exit status 1")
	assert.Contains(t, string(output), "demo: expected FAILED after [100Mi], but got SUCCEEDED after [100Mi]")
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
