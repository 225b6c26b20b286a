// Package e2e_test runs our propeller binary against a real API server. Run it with make test-e2e.
package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"

	"github.com/flyte-oom/flyte-oom/e2e/internal/cluster"
)

var local *cluster.Cluster

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) (err error) {
	if err := goBuild("..", "./cmd/flyte-oom", "./e2e/hog", "./e2e/demo"); err != nil {
		return err
	}
	if err := goBuild("../cmd/flytepropeller", "."); err != nil {
		return err
	}
	if local, err = cluster.Start(".."); err != nil {
		return err
	}
	// The cluster's processes are in groups of their own, which Ctrl-C does not reach.
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		fmt.Fprintln(os.Stderr, "e2e:", <-interrupted, local.Stop())
		os.Exit(1)
	}()
	code := m.Run()
	if err := local.Stop(); err != nil || code == 0 {
		return err
	}
	return fmt.Errorf("tests failed with code %d", code)
}

// goBuild puts the binaries into the repository's bin directory.
func goBuild(dir string, packages ...string) error {
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	build := exec.Command("go", append([]string{"build", "-C", dir, "-o", here + "/../bin/"}, packages...)...)
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
}
