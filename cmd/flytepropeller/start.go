package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/flyteorg/flyte/flytestdlib/config"
	"github.com/flyteorg/flyte/flytestdlib/config/viper"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
)

// killAfter is well within a pod's default grace period of 30 seconds. Flyte's servers outlive a SIGTERM.
const killAfter = 5 * time.Second

// unusedNamespace has no workflows, so a propeller that is limited to it does nothing.
const unusedNamespace = "flyte-oom-unused"

// singleBinaryMetricKeys are the labels of each metric in Flyte's single binary, whatever propeller.metrics-keys says.
const singleBinaryMetricKeys = "app_name,project,domain,wf,node,task,tasktype,runtime_type,runtime_version,failure_type"

// becomeFlyte replaces this process with Flyte's single binary. It returns only if that fails.
func becomeFlyte(args []string) error {
	path, err := exec.LookPath("flyte")
	if err != nil {
		return err
	}
	return syscall.Exec(path, append([]string{"flyte"}, args...), os.Environ())
}

// propellerIsDisabled reads flyte.propeller.disabled from where "flyte start" does. That reports any mistake there.
func propellerIsDisabled(args []string) bool {
	flags := pflag.NewFlagSet("start", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	files := flags.String("config", "", "")
	flags.Bool("flyte.propeller.disabled", false, "")
	_ = flags.Parse(args)

	type components struct{ Propeller struct{ Disabled bool } }
	root := config.NewRootSection()
	section := root.MustRegisterSection("flyte", &components{})
	accessor := viper.NewAccessor(config.Options{
		SearchPaths: []string{*files, ".", "/etc/flyte/config"}, RootSection: root,
	})
	accessor.InitializePflags(flags)
	return accessor.UpdateConfig(context.Background()) == nil && section.GetConfig().(*components).Propeller.Disabled
}

// start runs "flyte start" and our propeller with the same arguments, and returns the exit code.
//
// Flyte's own propeller is left idle and not disabled, because disabling it also stops the webhook for secrets and
// the server for flyteadmin's metrics.
func start(args []string) int {
	if propellerIsDisabled(args) {
		log.Print("flyte-oom: ", becomeFlyte(append([]string{"start"}, args...)))
		return 1
	}
	self, selfErr := os.Executable()
	port, portErr := freePort()
	if err := errors.Join(selfErr, portErr); err != nil {
		log.Print("flyte-oom: ", err)
		return 1
	}
	stopped, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	children, ctx := errgroup.WithContext(stopped)
	children.Go(func() error {
		return run(ctx, "flyte", append([]string{"start"}, args...),
			"PROPELLER.LIMIT_NAMESPACE="+unusedNamespace,
			"PROPELLER.LEADER_ELECTION.ENABLED=false",
			fmt.Sprint("PROPELLER.PROF_PORT=", port))
	})
	children.Go(func() error {
		return run(ctx, self, args, "PROPELLER.METRICS_KEYS="+singleBinaryMetricKeys,
			fmt.Sprintf("%s=http://127.0.0.1:%d/metrics", envFlyteMetrics, port))
	})
	err := children.Wait()
	if stopped.Err() != nil {
		return 0
	}
	log.Print("flyte-oom: ", err)
	return 1
}

// run returns an error however the program ends, so that the others are ended too.
func run(ctx context.Context, program string, args []string, env ...string) error {
	child := exec.CommandContext(ctx, program, args...)
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	child.Env = append(os.Environ(), env...)
	child.Cancel = func() error { return child.Process.Signal(syscall.SIGTERM) }
	child.WaitDelay = killAfter
	if err := child.Run(); err != nil {
		return fmt.Errorf("%s has ended: %w", program, err)
	}
	return fmt.Errorf("%s has ended", program)
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}
