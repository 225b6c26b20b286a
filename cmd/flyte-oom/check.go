package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/check"
	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/input"
	"github.com/flyte-oom/flyte-oom/idl"
)

func checkCommand(out *printer) *cobra.Command {
	var (
		subject                 check.Subject
		policyFlags             policyFlags
		configFiles             []string
		declared, platformLimit memory
	)
	cmd := &cobra.Command{
		Use:   "check [--policy TEXT] [--propeller-config FILE...]",
		Short: "Validate a policy or propeller's configuration",
		Example: "  flyte-oom check --policy limit=16Gi --memory 1Gi --retries 3 --platform-limit 8Gi\n" +
			"  helm get manifest flyte -n flyte | flyte-oom check --propeller-config -",
	}
	policyFlags.addTo(cmd)
	cmd.Flags().StringArrayVar(&configFiles, "propeller-config", nil,
		"propeller's configuration files, its ConfigMap, a Helm chart's manifest or ResourceQuotas; - is standard input")
	cmd.Flags().Var(&declared, "memory", "the memory that the task declares")
	cmd.Flags().IntVar(&subject.Retries, "retries", -1, "the task's retries; -1 is unknown")
	cmd.Flags().Var(&platformLimit, "platform-limit", "flyteadmin's memory limit for tasks")
	cmd.Flags().StringVarP(&subject.Scope.Project, "project", "p", "",
		"apply the configuration's entries for this project")
	cmd.Flags().StringVarP(&subject.Scope.Domain, "domain", "d", "", "apply the configuration's entries for this domain")
	cmd.Flags().StringVar(&subject.Scope.Task, "task", "", "apply the configuration's entries for the task of this name")

	cmd.RunE = func(cmd *cobra.Command, moreFiles []string) (err error) {
		if len(configFiles) == 0 && len(moreFiles) > 0 {
			return errors.New("say what to check with --policy, --policy-file or --propeller-config")
		}
		if subject.Policy, err = policyFlags.read(cmd); err != nil {
			return err
		}
		if policy, err := idl.ParsePolicy(subject.Policy); policy == nil && err == nil && len(configFiles) == 0 {
			return errors.New("the policy is empty; give --policy TEXT, --policy-file FILE or --propeller-config FILE")
		}
		if subject.Propeller, err = readPropellerConfig(cmd, append(configFiles, moreFiles...)); err != nil {
			return err
		}
		subject.Memory, subject.PlatformLimit = int64(declared), int64(platformLimit)
		result := check.Check(subject)
		out.result(result, func() { printCheck(out, result) })
		if !result.Valid {
			return errors.New(strings.Join(result.Errors, "\n"))
		}
		return nil
	}
	return cmd
}

func readPropellerConfig(cmd *cobra.Command, paths []string) (*check.PropellerConfig, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	merged := &check.PropellerConfig{}
	for _, path := range paths {
		if _, err := parseFile(cmd, path, input.MostForYAML, func(content []byte) (any, error) {
			return nil, merged.Add(content)
		}); err != nil {
			return nil, err
		}
	}
	return merged, nil
}

func printCheck(out *printer, result check.Result) {
	out.warnings(result.Warnings)
	switch {
	case !result.Valid:
	case result.Policy == "":
		out.line("valid: no default policy; ceiling %s", result.Ceiling)
	default:
		out.line("valid: %s; ceiling %s", result.Policy, result.Ceiling)
	}
	for _, line := range result.Outlook {
		out.line("%s", line)
	}
}
