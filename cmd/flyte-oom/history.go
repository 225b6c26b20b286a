package main

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/learnt"
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/history"
	"github.com/flyte-oom/flyte-oom/internal/settings"
)

func historyCommand(out *printer) *cobra.Command {
	var (
		scope       settings.Scope
		configFiles []string
		policyFlags policyFlags
		forget      bool
	)
	cmd := &cobra.Command{
		Use:   "history [TASK or PATTERN] -p PROJECT -d DOMAIN --propeller-config FILE [--forget]",
		Short: "Show what has been learnt, and the size that each task starts with next",
		Long: "Show what has been learnt, and the size that each task starts with next.\n" +
			"It reads Flyte's metadata store, with the storage section of propeller's configuration and your credentials.",
		Example: "  kubectl -n flyte get configmap flyte-propeller-config -o yaml | flyte-oom history -p genomics -d " +
			"production --propeller-config -",
		Args: cobra.MaximumNArgs(1),
	}
	cmd.Flags().StringVarP(&scope.Project, "project", "p", "", "the tasks' project")
	cmd.Flags().StringVarP(&scope.Domain, "domain", "d", "", "the tasks' domain")
	cmd.Flags().StringArrayVar(&configFiles, "propeller-config", nil,
		"propeller's configuration file, its ConfigMap or its storage Secret; - is standard input; may be repeated")
	cmd.Flags().BoolVar(&forget, "forget", false, "forget what has been learnt about the tasks that match")
	policyFlags.addTo(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			scope.Task = args[0]
		}
		switch _, badPattern := path.Match(scope.Task, ""); {
		case badPattern != nil:
			return fmt.Errorf(`%q must be a task's name or a pattern such as "billing.*"`, scope.Task)
		case scope.Project == "" || scope.Domain == "":
			return errors.New("give the project and domain with -p and -d")
		case len(configFiles) == 0:
			return errors.New("give propeller's configuration with --propeller-config, since that says where the history " +
				"is stored")
		case forget && scope.Task == "":
			return errors.New("name the task to forget")
		}
		policy, err := policyFlags.parseIfGiven(cmd)
		if err != nil {
			return err
		}
		propeller, err := readPropellerConfig(cmd, configFiles)
		if err != nil {
			return err
		}
		store, err := learnt.Open(cmd.Context(), propeller)
		if err != nil {
			return err
		}
		tasks, err := store.Read(cmd.Context(), scope, policy, time.Now())
		if err == nil && forget {
			err = store.Forget(cmd.Context(), scope, tasks, time.Now())
		}
		if err != nil {
			return remoteError{err}
		}
		out.result(tasks, func() { printLearnt(out, scope, tasks, forget) })
		if len(tasks) > 0 {
			return nil
		}
		known, _ := store.Projects(cmd.Context()) // It only adds a hint.
		if asked := scope.Project + "/" + scope.Domain; len(known) > 0 && !slices.Contains(known, asked) {
			warning := fmt.Sprintf("%s has no history, so the project or the domain may be mistyped; these have one: %s", asked,
				strings.Join(known, ", "))
			(&printer{to: cmd.ErrOrStderr()}).warnings([]string{warning})
		}
		return nil
	}
	return cmd
}

func printLearnt(out *printer, scope settings.Scope, tasks []learnt.Task, forgotten bool) {
	switch {
	case forgotten:
		var names []string
		for _, task := range tasks {
			names = append(names, task.Task)
		}
		out.line("Forgot %s. A running propeller notices within %s.", strings.Join(slices.Compact(names), ", "),
			history.RefreshAfter)
		return
	case len(tasks) == 0:
		out.line("Nothing has been learnt about %s in %s/%s.", cmp.Or(scope.Task, "any task"), scope.Project, scope.Domain)
		return
	}
	rows := [][]string{{"TASK", "DECLARED", "RUNS", "HIGHEST PEAK", "TYPICAL CPU", "POLICY", "NEXT START", "GROUNDS"}}
	for _, task := range tasks {
		next := task.NextStart
		if task.NextRequest != "" {
			next += ", requesting " + task.NextRequest
		}
		if task.NextCPU != "" {
			next += " and " + task.NextCPU + " CPU"
		}
		rows = append(rows, []string{labelOf(task), task.Declared, strconv.Itoa(task.Runs),
			sizing.Peak{Bytes: idl.MemoryBytes(task.HighestPeak), Source: task.PeakSource}.String(), task.TypicalCPU,
			task.Policy, next,
			cmp.Or(task.Error, task.Grounds)})
	}
	out.table(withoutConstant(rows, "TYPICAL CPU"))
	var assumed []string
	for _, task := range tasks {
		for _, assumption := range task.Assumes {
			if !slices.Contains(assumed, assumption) {
				assumed = append(assumed, assumption)
				out.line("NEXT START assumes %s.", assumption)
			}
		}
	}
	for _, task := range tasks {
		if scope.Task == "" {
			break
		}
		out.line("")
		out.line("%s, with %s declared:", labelOf(task), task.Declared)
		rows = [][]string{{"WHEN", "ATTEMPT", "OUTCOME", "SIZE", "PEAK", "WORKING SET", "CPU", "INPUT"}}
		for _, seen := range task.Observations {
			peak := seen.Peak
			if seen.Sampled {
				peak = fmt.Sprint("at least ", peak)
			}
			attempt := "1"
			if seen.Retry {
				attempt = "later"
			}
			cpu := cpuLabel(admin.Attempt{CPUUsed: seen.CPUUsed, CPURequest: seen.CPURequest, DeclaredCPU: seen.DeclaredCPU})
			rows = append(rows, []string{
				seen.At.UTC().Format(time.DateTime), attempt, seen.Outcome, seen.Size, peak, seen.WorkingSet, cpu, seen.Input,
			})
		}
		out.table(withoutConstant(rows, "ATTEMPT", "WORKING SET", "CPU", "INPUT"))
	}
}

// labelOf tells apart the histories of one task.
func labelOf(task learnt.Task) string {
	switch {
	case task.Group != "":
		return fmt.Sprintf("%s (%d x %s)", task.Task, task.Replicas, task.Group)
	case task.Map:
		return task.Task + " (in a map)"
	default:
		return task.Task
	}
}
