package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
)

const runsOfEachTask = 4

// showReport runs tasks on the stock plugins, and then the CLI as an operator would.
func showReport(ctx context.Context, site *cluster.Site) error {
	prometheus, err := site.StartPrometheus(ctx)
	if err != nil {
		return err
	}
	if err := site.StartPropeller(ctx, "tasks: {task-plugins: {enabled-plugins: [container]}}",
		"plugins: {oom: {mode: disabled}}"); err != nil {
		return err
	}
	fmt.Printf("Running three tasks %d times each, with stock Flyte's plugin. A real Prometheus scrapes the stand-in "+
		"node.\n", runsOfEachTask)
	for run := range runsOfEachTask {
		var names []string
		for _, task := range []struct {
			name, declared string
			mebibytes      int
		}{{"align", "8Gi", 150 - 10*run}, {"index", "256Mi", 200}, {"merge", "128Mi", 60 + 30*run}} {
			name, command := fmt.Sprint(task.name, run), []string{site.Binary("hog"), fmt.Sprint(task.mebibytes), "3s"}
			if err := site.Launch(ctx, cluster.Run{
				Name: name, Workflow: flow.Task{Name: task.name, Memory: task.declared, Command: command}.Workflow(),
			}); err != nil {
				return err
			}
			names = append(names, name)
		}
		for _, name := range names {
			if _, err := site.Wait(ctx, name); err != nil {
				return err
			}
		}
	}

	fmt.Print("\n$ flyte-oom report -p examples -d development --prometheus URL --shortest-run 1s\n")
	cli := exec.CommandContext(ctx, site.Binary("flyte-oom"), "report", "-p", "examples", "-d", "development",
		"--prometheus", prometheus.URL, "--shortest-run", "1s", "--endpoint", site.Admin.Address(), "--insecure")
	// A flytectl config in the real home could name another cluster.
	cli.Env, cli.Stderr = []string{"HOME=" + site.Path("")}, os.Stderr
	output, err := cli.Output()
	fmt.Printf("%s\n", bytes.TrimSpace(output))
	return err
}
