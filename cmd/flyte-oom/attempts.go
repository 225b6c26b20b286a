package main

import (
	"github.com/spf13/cobra"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/internal/executions"
)

const succeeded = "SUCCEEDED"

func attemptsCommand(out *printer) *cobra.Command {
	var (
		remote     remoteFlags
		prometheus prometheusFlags
	)
	cmd := &cobra.Command{
		Use:   "attempts (URL | EXECUTION -p PROJECT -d DOMAIN) [--prometheus URL]",
		Short: "List each task's attempts, what they used, and what to declare",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			sampler, err := prometheus.client()
			if err != nil {
				return err
			}
			id, err := remote.execution(args[0])
			if err != nil {
				return err
			}
			client, err := remote.connect(cmd.Context())
			if err != nil {
				return err
			}
			runs, err := executions.Read(cmd.Context(), client, id)
			if err != nil {
				return aboutExecution(cmd.Context(), client, id, err)
			}
			if sampler != nil {
				var warnings []string
				warnings, err = executions.Sample(cmd.Context(), sampler, runs, func(int, int) {})
				(&printer{to: cmd.ErrOrStderr()}).warnings(warnings)
			}
			history := admin.HistoryOf(runs)
			out.result(history, func() { printHistory(out, id.GetName(), history) })
			if err != nil {
				return remoteError{err}
			}
			return nil
		},
	}
	remote.addTo(cmd)
	prometheus.addTo(cmd)
	return cmd
}
