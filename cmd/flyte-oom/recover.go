package main

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/internal/base/taskname"
)

func recoverCommand(out *printer) *cobra.Command {
	var (
		remote      remoteFlags
		policyFlags policyFlags
		name        string
	)
	cmd := &cobra.Command{
		Use:     "recover EXECUTION -p PROJECT -d DOMAIN [--policy TEXT]",
		Short:   "Run what failed again, above the sizes that were killed",
		Example: "  flyte-oom recover a7x2k -p genomics -d production --policy limit=64Gi",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			policy, err := policyFlags.parseIfGiven(cmd)
			if err != nil {
				return err
			}
			client, id, err := remote.connect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			recovery, err := admin.Recover(cmd.Context(), client, id, policy, name)
			if err != nil {
				return remoteError{err}
			}
			out.result(recovery, func() { printRecovery(out, recovery) })
			return nil
		},
	}
	remote.addTo(cmd)
	policyFlags.addTo(cmd)
	cmd.Flags().StringVar(&name, "name", "", "the name of the new execution (default random)")
	return cmd
}

func printRecovery(out *printer, recovery admin.Recovery) {
	if recovery.Policy == "" {
		out.line("Started execution %s.", recovery.Execution)
	} else {
		out.line("Started execution %s with the policy %s.", recovery.Execution, recovery.Policy)
	}
	for _, task := range slices.Sorted(maps.Keys(recovery.KilledAt)) {
		for _, node := range slices.Sorted(maps.Keys(recovery.KilledAt[task])) {
			sizes := recovery.KilledAt[task][node]
			for _, container := range slices.Sorted(maps.Keys(sizes)) {
				place := strings.TrimRight(node+" "+container, " /")
				out.line("  %s (%s) starts above %s", taskname.Plain(task), place, cmp.Or(sizes[container], "its declared size"))
			}
		}
	}
	if recovery.Ceiling != "" {
		out.line("The ceiling is %s (%s), unless the operator's max-memory is lower.", recovery.Ceiling, recovery.CeilingSource)
	}
	if recovery.PlatformLimit == "" {
		out.line("The task memory limit in flyteadmin's own configuration applies too; its API does not show it.")
	}
	out.warnings(recovery.Warnings)
}
