// Command flyte-oom reports wasted memory, explains, checks and replays OOM policies, shows and recovers
// executions, and writes the Helm values that install the plugin.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	"github.com/spf13/cobra"

	"github.com/flyte-oom/flyte-oom/internal/base/version"
)

const (
	exitFailed   = 1
	exitBadInput = 2
)

// remoteError is a failure that no change to the command's input would have prevented.
type remoteError struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	// Only the first Ctrl-C is caught, so a second one ends a read that blocks.
	context.AfterFunc(ctx, stop)
	// Flyte's client prints its login prompt to os.Stdout, where it would end up in a report.
	results := os.Stdout
	os.Stdout = os.Stderr
	os.Exit(run(ctx, os.Args[1:], os.Stdin, results, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	// Flyte's libraries log their every step until they are told otherwise. With no callback, this cannot fail.
	_ = logger.SetConfig(&logger.Config{Level: logger.ErrorLevel})
	out := &printer{to: stdout, format: formatText}
	root := &cobra.Command{
		Use:           "flyte-oom",
		Short:         "Retry Flyte tasks that run out of memory with more",
		SilenceErrors: true,
		SilenceUsage:  true,
		Version:       version.Number,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if (out.format == formatCSV || out.format == formatHTML) && cmd.Annotations[moreFormats] == "" {
				return fmt.Errorf("--output must be text or json; only report takes %s", out.format)
			}
			return nil
		},
	}
	root.PersistentFlags().VarP(&out.format, "output", "o", "output format: text or json; for report also csv or html")
	root.AddCommand(reportCommand(out), historyCommand(out), explainCommand(out), checkCommand(out), replayCommand(out),
		attemptsCommand(out), recoverCommand(out), valuesCommand(out))
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	if err == nil && out.err != nil {
		err = remoteError{out.err}
	}
	if err == nil {
		return 0
	}
	_, _ = fmt.Fprintln(stderr, "flyte-oom:", printableLines(err.Error()))
	if errors.As(err, &remoteError{}) {
		return exitFailed
	}
	return exitBadInput
}
