package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/input"
	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/replay"
	"github.com/flyte-oom/flyte-oom/idl"
)

type replayOutput struct {
	Timing     string `json:"timing"`
	Learn      string `json:"learn"`
	Peaks      bool   `json:"peaks"`
	CPU        bool   `json:"learn_cpu"`
	MetricsAPI bool   `json:"metrics_api"`
	replay.Scores
	Files []replayFile `json:"files"`
}

type replayFile struct {
	File string `json:"file"`
	Runs int    `json:"runs"`
	replay.Scores
}

// clusterFlags are those that make replay play a cluster.
var clusterFlags = []string{"nodes", "node-cpus", "node-memory", "warm", "crowding"}

type replayFlags struct {
	replay.Options
	cluster                 replay.Cluster
	nodeMemory              memory
	timing, learn, headroom string
}

func replayCommand(out *printer) *cobra.Command {
	flags := replayFlags{nodeMemory: 96 << 30}
	cmd := &cobra.Command{
		Use:   "replay [--learn request|fit] [--learn-cpu] [--nodes N] [--warm] FILE...",
		Short: "Run the learner over traces of past runs",
		Long: "Run the learner over CSV traces with the columns task, submit_ms, complete_ms, peak_bytes, runtime_ms,\n" +
			"requested_bytes and, optionally, input_bytes, cpus, cpu_used and after.\n" +
			"With --learn request, --warm or a flag about nodes, it plays each trace on a simulated cluster.",
		Args: cobra.MinimumNArgs(1),
	}
	cmd.Flags().StringVar(&flags.learn, "learn", "fit", "the policy's learn: request or fit")
	cmd.Flags().BoolVar(&flags.CPU, "learn-cpu", false, "learn the CPU request too, with --learn request")
	cmd.Flags().StringVar(&flags.headroom, "headroom", "", "the policy's headroom, a percentage")
	cmd.Flags().BoolVar(&flags.WithoutPeaks, "without-peaks", false,
		"show the learner only which sizes were killed and which succeeded")
	cmd.Flags().BoolVar(&flags.MetricsAPI, "metrics-api", false,
		"measure as the metrics API does: no peak for a run under 45s, a margin, and nothing learnt about limits")
	cmd.Flags().Float64Var(&flags.Cached, "cached", 0, "with --metrics-api, the share of each sample that is cached files")
	cmd.Flags().StringVar(&flags.timing, "timing", "sequential",
		"with no cluster: sequential, where a run sees all earlier rows, or recorded, only those complete when it was "+
			"submitted")
	cmd.Flags().IntVar(&flags.cluster.Nodes, "nodes", 8, "the nodes of the cluster")
	cmd.Flags().Float64Var(&flags.cluster.CPUs, "node-cpus", 32, "the cores of each node")
	cmd.Flags().Var(&flags.nodeMemory, "node-memory", "the memory of each node")
	cmd.Flags().Float64Var(&flags.cluster.Crowding, "crowding", 0,
		"slow each run down by exp(this × its node's CPU load); real nodes show 0.3 to 0.7")
	cmd.Flags().BoolVar(&flags.Warm, "warm", false, "play each trace twice, and score the second time")

	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		if err := flags.resolve(cmd); err != nil {
			return err
		}
		output := replayOutput{
			Timing:     flags.timing,
			Learn:      flags.learn,
			Peaks:      !flags.WithoutPeaks,
			CPU:        flags.CPU,
			MetricsAPI: flags.MetricsAPI,
		}
		var all []replay.Scores
		for _, file := range files {
			played, err := parseFile(cmd, file, input.MostForData, flags.play)
			if err != nil {
				return err
			}
			played.File = file
			all = append(all, played.Scores)
			output.Files = append(output.Files, played)
		}
		output.Scores = replay.Mean(all)
		out.result(output, func() { printReplay(out, output) })
		return nil
	}
	return cmd
}

const (
	clusterTiming = "cluster"
	mostNodes     = 100_000
)

func (f *replayFlags) resolve(cmd *cobra.Command) error {
	f.Recorded = f.timing == "recorded"
	f.Request = f.learn == "request"
	f.cluster.Memory = int64(f.nodeMemory)
	onCluster := f.Request || slices.ContainsFunc(clusterFlags, cmd.Flags().Changed)
	switch {
	case !f.Recorded && f.timing != "sequential":
		return fmt.Errorf("--timing is %q, and must be sequential or recorded", f.timing)
	case !f.Request && f.learn != "fit":
		return fmt.Errorf("--learn is %q, and must be request or fit", f.learn)
	case f.MetricsAPI && f.WithoutPeaks:
		return errors.New("give either --metrics-api or --without-peaks")
	case !(f.Cached >= 0 && f.Cached < 1) || (f.Cached > 0 && !f.MetricsAPI):
		return errors.New("--cached needs --metrics-api, and a share from 0 to below 1, such as 0.3")
	case f.CPU && !f.Request:
		return errors.New("--learn-cpu needs --learn request")
	case !(f.cluster.Crowding >= 0 && f.cluster.Crowding <= 10):
		return errors.New("--crowding must be from 0 to 10")
	case f.cluster.Nodes < 1 || f.cluster.Nodes > mostNodes:
		return fmt.Errorf("--nodes must be from 1 to %d", mostNodes)
	case !(f.cluster.CPUs > 0):
		return errors.New("--node-cpus must be above 0")
	case onCluster && cmd.Flags().Changed("timing"):
		return errors.New("a cluster has a timing of its own; leave out --timing")
	case onCluster:
		f.timing = clusterTiming
	}
	if !cmd.Flags().Changed("headroom") {
		return nil
	}
	policy, err := idl.ParsePolicy(fmt.Sprintf(`{"headroom": %q}`, f.headroom))
	if err == nil {
		f.Headroom = policy.Headroom
	}
	return err
}

func (f *replayFlags) play(content []byte) (played replayFile, err error) {
	parse := replay.ParseTrace
	if f.timing == clusterTiming {
		parse = replay.ParseWorkflow
	}
	runs, err := parse(content)
	if err != nil {
		return played, err
	}
	played.Runs = len(runs)
	if f.timing == clusterTiming {
		played.Scores, err = replay.Play(runs, f.cluster, f.Options)
	} else {
		played.Scores = replay.Replay(runs, f.Options)
	}
	return played, err
}

func printReplay(out *printer, output replayOutput) {
	row := func(name, runs string, scores replay.Scores) []string {
		cells := []string{name, runs}
		for _, score := range []replay.Score{scores.Score, scores.AsRequested, scores.Doubling} {
			cell := fmt.Sprintf("%.1f%% / %.2f", score.Efficiency, score.KillsPer100)
			if output.Timing == clusterTiming {
				cell += fmt.Sprintf(" / %.1f / %.1f / %.2f", score.NodeHours, score.MakespanHours, score.Slowdown)
			}
			cells = append(cells, cell)
		}
		return cells
	}
	rows := [][]string{{"FILE", "RUNS", "LEARN=" + strings.ToUpper(output.Learn), "AS REQUESTED", "1Gi AND DOUBLE"}}
	for _, file := range output.Files {
		rows = append(rows, row(file.File, strconv.Itoa(file.Runs), file.Scores))
	}
	out.table(append(rows, row("mean", "", output.Scores)))
	if output.Timing == clusterTiming {
		out.line("Each cell is efficiency / kills and evictions per 100 runs / node-hours / makespan in hours / " +
			"95th percentile of slowdown, on a simulated cluster.")
	} else {
		out.line("Each cell is efficiency / kills per 100 runs, in a replay with %s timing.", output.Timing)
	}
}
