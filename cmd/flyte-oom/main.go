// Command flyte-oom explains, checks and replays OOM policies, and shows and recovers executions.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/spf13/cobra"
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
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	out := &printer{to: stdout, format: formatText}
	root := &cobra.Command{
		Use:           "flyte-oom",
		Short:         "Retry Flyte tasks that run out of memory with more",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().VarP(&out.format, "output", "o", "output format: text or json")
	root.AddCommand(explainCommand(out), checkCommand(out), replayCommand(out), attemptsCommand(out), recoverCommand(out))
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
