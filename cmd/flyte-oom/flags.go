package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/input"
	"github.com/flyte-oom/flyte-oom/idl"
)

// memory is a flag in bytes. Zero means not given.
type memory int64

func (m *memory) String() string { return idl.FormatMemory(int64(*m)) }
func (m *memory) Type() string   { return "size" }

func (m *memory) Set(value string) error {
	bytes, err := idl.ParseMemory(value)
	*m = memory(bytes)
	return err
}

// policyFlags is a policy given as text or in a file.
type policyFlags struct{ text, file string }

func (p *policyFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.text, "policy", "", "the policy, such as factor=2,limit=16Gi")
	cmd.Flags().StringVar(&p.file, "policy-file", "", "a file that holds the policy, or - for standard input")
	cmd.MarkFlagsMutuallyExclusive("policy", "policy-file")
}

func (p *policyFlags) read(cmd *cobra.Command) (string, error) {
	if p.file == "" {
		return p.text, nil
	}
	content, err := input.Read(p.file, cmd.InOrStdin(), input.MostForYAML)
	return string(input.Text(content)), err
}

func (p *policyFlags) parse(cmd *cobra.Command) (*idl.Policy, error) {
	text, err := p.read(cmd)
	if err != nil {
		return nil, err
	}
	policy, err := idl.ParsePolicy(text)
	if err != nil {
		return nil, fmt.Errorf("bad policy: %w", err)
	}
	if policy == nil {
		return nil, errors.New("give a policy, as in --policy factor=2,limit=16Gi")
	}
	return policy, nil
}

// parseIfGiven returns nil if neither flag is set.
func (p *policyFlags) parseIfGiven(cmd *cobra.Command) (*idl.Policy, error) {
	if !cmd.Flags().Changed("policy") && !cmd.Flags().Changed("policy-file") {
		return nil, nil
	}
	return p.parse(cmd)
}

// parseFile names the file in any error from parse.
func parseFile[T any](cmd *cobra.Command, path string, mostMiB int,
	parse func([]byte) (T, error)) (value T, err error) {
	content, err := input.Read(path, cmd.InOrStdin(), mostMiB)
	if err != nil {
		return value, err
	}
	if value, err = parse(content); err != nil {
		return value, fmt.Errorf("%s: %w", input.Name(path), err)
	}
	return value, nil
}
