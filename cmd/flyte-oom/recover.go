package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/internal/base/taskname"
)

func recoverCommand(out *printer) *cobra.Command {
	var (
		remote        remoteFlags
		policyFlags   policyFlags
		name          string
		dryRun, force bool
	)
	cmd := &cobra.Command{
		Use:     "recover (URL | EXECUTION -p PROJECT -d DOMAIN) [--policy TEXT] [--dry-run]",
		Short:   "Run what failed again, above the sizes that were killed",
		Example: "  flyte-oom recover a7x2k -p genomics -d production --policy limit=64Gi",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			policy, err := policyFlags.parseIfGiven(cmd)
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
			recovery, err := admin.PlanRecovery(cmd.Context(), client, id, policy, name)
			if err != nil {
				return aboutExecution(cmd.Context(), client, id, err)
			}
			var refusal error
			if len(recovery.NoRoom) > 0 && !force {
				refusal = fmt.Errorf("nothing was started, since %s would be killed at the same size again; raise the ceiling, "+
					"or give --force if it has been raised",
					strings.Join(recovery.NoRoom, ", "))
			}
			if len(recovery.SwitchedOff) > 0 && !force {
				refusal = fmt.Errorf("nothing was started, since %s would run again with no more memory; give --force to run it "+
					"all the same", strings.Join(recovery.SwitchedOff, ", "))
			}
			if !dryRun && refusal == nil {
				if err := recovery.Start(cmd.Context(), client); err != nil {
					return remoteError{err}
				}
			}
			out.result(recovery, func() { printRecovery(out, recovery) })
			return refusal
		},
	}
	remote.addTo(cmd)
	policyFlags.addTo(cmd)
	cmd.Flags().StringVar(&name, "name", "", "the name of the new execution (default random)")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show the plan, and start nothing")
	cmd.Flags().BoolVar(&force, "force", false, "start even if a task that was killed cannot grow")
	return cmd
}

func printRecovery(out *printer, recovery admin.Recovery) {
	headline := "Would start an execution"
	if recovery.Started {
		headline = "Started execution " + recovery.Execution
	}
	if recovery.Policy != "" {
		headline += " with the policy " + recovery.Policy
	}
	out.line("%s.", headline)
	if len(recovery.KilledAt) == 0 {
		out.line("  No task starts above a size that was killed.")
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
	for _, task := range recovery.SwitchedOff {
		out.line("  %s is switched off, and runs again at the same size", task)
	}
	if recovery.Ceiling != "" {
		out.line("The ceiling is %s (%s).", recovery.Ceiling, recovery.CeilingSource)
	}
	if recovery.PlatformLimit == "" {
		out.line("The operator's max-memory and flyteadmin's own limit also apply. This command cannot read them.")
	}
	out.warnings(recovery.Warnings)
}
