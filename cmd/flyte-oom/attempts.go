package main

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/executions"
	"github.com/flyte-oom/flyte-oom/internal/usage"
)

const succeeded = "SUCCEEDED"

func attemptsCommand(out *printer) *cobra.Command {
	var (
		remote     remoteFlags
		prometheus prometheusFlags
	)
	cmd := &cobra.Command{
		Use:   "attempts (URL | EXECUTION -p PROJECT -d DOMAIN) [--prometheus URL]",
		Short: "List each task's attempts, and the size that worked",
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
			history, err := admin.ListAttempts(cmd.Context(), client, id)
			if err != nil {
				return aboutExecution(cmd.Context(), client, id, err)
			}
			if sampler != nil {
				var warnings []string
				warnings, err = addSampledPeaks(cmd.Context(), sampler,
					executions.Scope{Project: id.GetProject(), Domain: id.GetDomain()}, history)
				(&printer{to: cmd.ErrOrStderr()}).warnings(warnings)
			}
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

func addSampledPeaks(ctx context.Context, client *usage.Client, scope executions.Scope,
	history admin.History) (warnings []string, err error) {
	attempts := map[*executions.PeakQuery]*admin.Attempt{}
	for _, run := range history.Tasks {
		for i, attempt := range run.Attempts {
			if attempt.Outcome == succeeded && attempt.Peak == "" && attempt.Pod != "" {
				attempts[&executions.PeakQuery{
					Name: attempt.Pod, UsualNamespace: scope.UsualNamespace(), From: attempt.From, To: attempt.To,
					Seconds: attempt.Seconds,
				}] = &run.Attempts[i]
			}
		}
	}
	warnings, err = executions.Sample(ctx, client, slices.Collect(maps.Keys(attempts)), func(int) {})
	for pod, attempt := range attempts {
		if pod.Peak > 0 {
			attempt.Peak, attempt.PeakSampled = idl.FormatMemory(sizing.WholeMi(pod.Peak)), true
			attempt.CPUUsed = cmp.Or(attempt.CPUUsed, idl.FormatCPU(pod.MeanCPU))
		}
	}
	return warnings, err
}
