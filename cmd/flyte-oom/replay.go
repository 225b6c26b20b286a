package main

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/replay"
	"github.com/flyte-oom/flyte-oom/idl"
)

type replayOutput struct {
	Timing string `json:"timing"`
	Peaks  bool   `json:"peaks"`
	replay.Scores
	Files []replayFile `json:"files"`
}

type replayFile struct {
	File string `json:"file"`
	Runs int    `json:"runs"`
	replay.Scores
}

func replayCommand(out *printer) *cobra.Command {
	var (
		output   replayOutput
		options  replay.Options
		headroom string
	)
	cmd := &cobra.Command{
		Use:   "replay [--timing sequential|recorded] [--without-peaks] [--headroom PERCENT] FILE...",
		Short: "Run the learner over traces of past runs",
		Long: "Run learn=fit over CSV traces with the columns\n" +
			"task, submit_ms, complete_ms, peak_bytes, runtime_ms, requested_bytes and, optionally, input_bytes.",
		Args: cobra.MinimumNArgs(1),
	}
	cmd.Flags().StringVar(&output.Timing, "timing", "sequential", "sequential: a run sees all earlier rows; recorded: only those complete when it was submitted")
	cmd.Flags().BoolVar(&options.WithoutPeaks, "without-peaks", false, "show the learner only which sizes were killed and which succeeded")
	cmd.Flags().StringVar(&headroom, "headroom", "3", "the policy's headroom, a percentage")

	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		if options.Recorded = output.Timing == "recorded"; !options.Recorded && output.Timing != "sequential" {
			return fmt.Errorf("--timing is %q, and must be sequential or recorded", output.Timing)
		}
		policy, err := idl.ParsePolicy(fmt.Sprintf(`{"headroom": %q}`, headroom))
		if err != nil {
			return err
		}
		options.Headroom = policy.Headroom
		var all []replay.Scores
		for _, file := range files {
			runs, err := parseFile(cmd, file, replay.ParseTrace)
			if err != nil {
				return err
			}
			scores := replay.Replay(runs, options)
			all, output.Files = append(all, scores), append(output.Files, replayFile{file, len(runs), scores})
		}
		output.Scores, output.Peaks = replay.Mean(all), !options.WithoutPeaks
		out.result(output, func() { printReplay(out, output) })
		return nil
	}
	return cmd
}

func printReplay(out *printer, output replayOutput) {
	row := func(name, runs string, scores replay.Scores) []string {
		cells := []string{name, runs}
		for _, score := range []replay.Score{scores.Score, scores.AsRequested, scores.Doubling} {
			cells = append(cells, fmt.Sprintf("%.1f%% / %.2f", score.Efficiency, score.KillsPer100))
		}
		return cells
	}
	rows := [][]string{{"FILE", "RUNS", "LEARN=FIT", "AS REQUESTED", "1Gi AND DOUBLE"}}
	for _, file := range output.Files {
		rows = append(rows, row(file.File, strconv.Itoa(file.Runs), file.Scores))
	}
	out.table(append(rows, row("mean", "", output.Scores)))
	out.line("Each cell is efficiency / kills per 100 runs, in a replay with %s timing.", output.Timing)
}
