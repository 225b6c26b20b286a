package main

import (
	"errors"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/spf13/cobra"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/explain"
	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/input"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/settings"
)

func explainCommand(out *printer) *cobra.Command {
	var (
		podFile, errorFile                string
		policyFlags                       policyFlags
		maxMemory, maxDisk, platformLimit memory
	)
	cmd := &cobra.Command{
		Use:     "explain --pod FILE [--error FILE] --policy TEXT",
		Short:   "Say why a pod did or did not grow",
		Example: "  kubectl get pod NAME -o yaml | flyte-oom explain --pod - --policy factor=2,limit=16Gi",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().StringVar(&podFile, "pod", "", "the pod as YAML or JSON, or - for standard input")
	cmd.Flags().StringVar(&errorFile, "error", "", "the task's error document as protobuf (error.pb) or JSON")
	cmd.Flags().Var(&maxMemory, "max-memory", "the operator's ceiling")
	cmd.Flags().Var(&maxDisk, "max-disk", "the ceiling for ephemeral-storage")
	cmd.Flags().Var(&platformLimit, "platform-limit", "flyteadmin's memory limit for tasks")
	policyFlags.addTo(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if podFile == "" {
			return errors.New("give the pod with --pod FILE, or --pod - for standard input")
		}
		if podFile == "-" && (errorFile == "-" || policyFlags.file == "-") {
			return errors.New("only one file can come from standard input")
		}
		policy, err := policyFlags.parse(cmd)
		if err != nil {
			return err
		}
		pod, err := parseFile(cmd, podFile, input.MostForYAML, explain.ParsePod)
		if err != nil {
			return err
		}
		var taskError *core.ExecutionError
		if errorFile != "" {
			if taskError, err = parseFile(cmd, errorFile, input.MostForData, explain.ParseError); err != nil {
				return err
			}
		}
		explanation := explain.Explain(pod, taskError, policy, sizing.Ceilings{
			Memory: settings.Settings{MaxMemory: int64(maxMemory)}.Ceiling(policy, int64(platformLimit)),
			Disk:   sizing.DiskCeiling(int64(maxDisk), 0),
		})
		out.result(explanation, func() { printExplanation(out, explanation) })
		return nil
	}
	return cmd
}

func printExplanation(out *printer, explanation explain.Explanation) {
	out.line("%s: %s", explanation.Action, explanation.Reason)
	rows := [][]string{{"CONTAINER", "REQUEST", "LIMIT"}}
	for _, container := range explanation.Containers {
		rows = append(rows, []string{container.Name, container.Request, container.Limit})
	}
	for _, container := range explanation.Disk {
		rows = append(rows, []string{container.Name + " (disk)", container.Request, container.Limit})
	}
	if len(rows) > 1 {
		out.table(rows)
	}
	for _, assumption := range explanation.Assumes {
		out.line("This assumes %s.", assumption)
	}
}
