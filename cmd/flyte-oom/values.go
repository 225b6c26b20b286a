package main

import (
	"cmp"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/input"
	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/values"
)

func valuesCommand(out *printer) *cobra.Command {
	var (
		imageFlag string
		maxMemory memory
	)
	cmd := &cobra.Command{
		Use:   "values --image REPO:TAG [--max-memory SIZE] [FILE]",
		Short: "Write the Helm values that install the plugin on a site, lowering nothing",
		Example: "  helm get values flyte -n flyte --all -o yaml |\n" +
			"    flyte-oom values --image registry.example.com/flyte-oom:1 --max-memory 64Gi > oom.yaml",
		Args: cobra.MaximumNArgs(1),
	}
	cmd.Flags().StringVar(&imageFlag, "image", "", "the image that you have pushed, as REPO:TAG")
	cmd.Flags().Var(&maxMemory, "max-memory", "the most that a task may grow to; raises Flyte's limit and quotas to fit")

	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		image, err := values.ParseImage(imageFlag)
		if err != nil {
			return err
		}
		result, err := parseFile(cmd, append(files, "-")[0], input.MostForYAML,
			func(content []byte) (values.Result, error) { return values.For(content, image, int64(maxMemory)) })
		if err != nil {
			return err
		}
		out.result(result.Values, func() {
			encoder := yaml.NewEncoder(out.to)
			encoder.SetIndent(2)
			out.err = cmp.Or(encoder.Encode(result.Values), encoder.Close())
		})
		operator := &printer{to: cmd.ErrOrStderr()}
		for _, change := range result.Changes {
			operator.line("%s", change)
		}
		if len(result.Changes) == 0 {
			operator.line("Nothing changes.")
		}
		operator.warnings(result.Warnings)
		return nil
	}
	return cmd
}
