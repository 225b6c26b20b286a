package kubelet

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	sampleEvery = 20 * time.Millisecond
	// Finding a container's child processes reads all of /proc, so that is done less often.
	samplesPerScan = 10
	// The kubelet's bound for a log that stands in for a termination message.
	logTailBytes = 2048
)

// execute runs one container to its end.
func (n *Node) execute(ctx context.Context, pod *v1.Pod, container *v1.Container) *v1.ContainerStateTerminated {
	ended := &v1.ContainerStateTerminated{StartedAt: metav1.Now()}
	if err := n.supervise(ctx, pod, container, ended); err != nil {
		ended.ExitCode, ended.Reason, ended.Message = 128, "StartError", err.Error()
	}
	ended.FinishedAt = metav1.Now()
	return ended
}

func (n *Node) supervise(ctx context.Context, pod *v1.Pod, container *v1.Container,
	ended *v1.ContainerStateTerminated) error {
	argv := slices.Concat(container.Command, container.Args)
	if len(argv) == 0 {
		return errors.New("the container has no command, and this node has no images")
	}
	message, err := os.CreateTemp(n.workDir, "termination-log")
	if err != nil {
		return err
	}
	defer func() { _, _ = message.Close(), os.Remove(message.Name()) }()

	var output bytes.Buffer
	// env looks the command up in the container's PATH.
	cmd := exec.Command("env", argv...)
	cmd.Dir, cmd.Env = n.workDir, slices.Concat(n.env, environment(pod, container, message.Name()))
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	ctx, exited := context.WithCancel(ctx)
	overLimit := make(chan bool)
	go func() {
		over := exceeds(ctx, cmd.Process.Pid, func(resident int64) bool {
			n.Metrics.Set(pod, container.Name, resident, 0)
			limit := limitOf(pod, container)
			return limit > 0 && resident > limit
		})
		n.Metrics.drop(pod, container.Name)
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		overLimit <- over
	}()
	_ = cmd.Wait() // The exit status is read below.
	exited()

	ended.ExitCode, ended.Reason = exitCode(cmd.ProcessState), "Completed"
	if <-overLimit && ended.ExitCode != 0 {
		ended.Reason = "OOMKilled"
	} else if ended.ExitCode != 0 {
		ended.Reason = "Error"
	}
	written, err := os.ReadFile(message.Name())
	if len(written) == 0 && ended.ExitCode != 0 &&
		container.TerminationMessagePolicy == v1.TerminationMessageFallbackToLogsOnError {
		written = output.Bytes()[max(output.Len()-logTailBytes, 0):]
	}
	ended.Message = string(written)
	return err
}

// environment points any mention of the termination message at a file, since nothing is mounted.
func environment(pod *v1.Pod, container *v1.Container, messageFile string) []string {
	var env []string
	for _, variable := range container.Env {
		value := variable.Value
		if value == container.TerminationMessagePath {
			value = messageFile
		}
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.name" {
			value = pod.Name
		}
		env = append(env, variable.Name+"="+value)
	}
	return env
}

func exitCode(state *os.ProcessState) int32 {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int32(status.Signal())
	}
	return int32(state.ExitCode())
}

// exceeds returns true once a process group holds too much, or false when ctx ends.
func exceeds(ctx context.Context, group int, tooMuch func(resident int64) bool) bool {
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	var members procfs.Procs
	for sample := 0; ; sample++ {
		if sample%samplesPerScan == 0 {
			members, _ = procfs.AllProcs()
		}
		var resident int64
		members = slices.DeleteFunc(members, func(process procfs.Proc) bool {
			stat, err := process.Stat()
			if err != nil || stat.PGRP != group {
				return true
			}
			// The kernel drops mapped files before it kills.
			if status, err := process.NewStatus(); err == nil {
				resident += int64(status.RssAnon + status.RssShmem)
			}
			return false
		})
		if tooMuch(resident) {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-ticker.C:
		}
	}
}
