// Command demo runs a program that needs more memory than it declares on a local cluster: once with
// no policy, and once with one. Run it with make demo. With the argument "report", it shows flyte-oom report.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
	"github.com/flyte-oom/flyte-oom/e2e/internal/flow"
)

type scenario struct {
	name, title, policy string
	wantSizes           []string
	wantPhase           core.WorkflowExecution_Phase
}

var scenarios = []scenario{
	{"without", "With no policy", "", []string{"100Mi"}, core.WorkflowExecution_FAILED},
	{"with", "With the policy retries=3,limit=1Gi", "retries=3,limit=1Gi", []string{"100Mi", "200Mi", "400Mi"},
		core.WorkflowExecution_SUCCEEDED},
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	// With SIGPIPE caught, a closed pipe does not skip the clean-up either.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()

	fmt.Println("Starting etcd, kube-apiserver and flytepropeller on this machine.")
	c, err := cluster.Start(".")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop()) }()
	site, err := c.NewSite(ctx)
	if err != nil {
		return err
	}
	defer site.Stop()
	if slices.Contains(os.Args[1:], "report") {
		return showReport(ctx, site)
	}
	if err := site.StartPropeller(ctx); err != nil {
		return err
	}
	fmt.Println("The task needs about 300Mi, declares 100Mi and has no retries.")
	fmt.Println("A stand-in for the kubelet and the kernel runs it as a real process and kills it above its limit.")
	for _, s := range scenarios {
		if err := s.play(ctx, site); err != nil {
			return err
		}
	}
	return nil
}

func (s scenario) play(ctx context.Context, site *cluster.Site) error {
	task := flow.Task{Memory: "100Mi", Policy: s.policy, Command: []string{site.Binary("hog"), "300"}}
	if err := site.Launch(ctx, cluster.Run{Name: s.name, Workflow: task.Workflow()}); err != nil {
		return err
	}
	end, err := site.Wait(ctx, s.name)
	if err != nil {
		return err
	}
	rows := attemptRows(site.Admin.TaskEvents(s.name), site.Node.Pods(s.name))
	fmt.Printf("\n%s: %s\n", s.title, end.GetPhase())
	if err := printRows(os.Stdout, rows); err != nil {
		return err
	}

	var sizes []string
	for _, row := range rows {
		if sizes = append(sizes, row.memory); row.outcome != "OOMKilled" && row.outcome != "SUCCEEDED" {
			return fmt.Errorf("attempt %d ended with %s", row.attempt, row.outcome)
		}
	}
	if end.GetPhase() != s.wantPhase || !slices.Equal(sizes, s.wantSizes) {
		return fmt.Errorf("expected %s after %v, but got %s after %v", s.wantPhase, s.wantSizes, end.GetPhase(), sizes)
	}
	return nil
}
