package main

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/replay"
	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/waste"
)

func reportCommand(out *printer) *cobra.Command {
	var (
		remote           remoteFlags
		prometheus       prometheusFlags
		since, traceFile string
		defaultMemory    memory
		price            float64
	)
	cmd := &cobra.Command{
		Use:         "report -p PROJECT -d DOMAIN [--since 30d] [--prometheus URL]",
		Short:       "Show the memory that each task wastes, and what learn=fit would save",
		Example:     "  flyte-oom report -p genomics -d production --prometheus http://localhost:9090 -o html > memory.html",
		Args:        cobra.NoArgs,
		Annotations: map[string]string{moreFormats: "true"},
	}
	remote.addTo(cmd)
	prometheus.addTo(cmd)
	cmd.Flags().StringVar(&since, "since", "30d", "how far to look back, such as 12h or 2w, or a date such as 2026-01-31")
	cmd.Flags().StringVar(&traceFile, "trace", "", "also write the runs with a peak to this file, for replay")
	cmd.Flags().Var(&defaultMemory, "default-memory", "what flyteadmin gives a task that declares no memory (task_resources.defaults.memory)")
	cmd.Flags().Float64Var(&price, "price", 0, "the price of a GiB-hour")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		source := waste.Source{Project: remote.project, Domain: remote.domain, DefaultMemory: int64(defaultMemory)}
		if source.Since, err = parseSince(since, time.Now()); err != nil {
			return err
		}
		var priced *float64
		if cmd.Flags().Changed("price") {
			if priced = &price; !(price > 0) || math.IsInf(price, 0) {
				return errors.New("--price must be above zero, such as 0.005")
			}
		}
		if source.Prometheus, err = prometheus.client(); err != nil {
			return err
		}
		if source.Project == "" || source.Domain == "" {
			return errors.New("give the project and domain with -p and -d")
		}
		if source.Admin, err = remote.connect(cmd.Context()); err != nil {
			return err
		}
		progress := newProgress(cmd.ErrOrStderr())
		source.Progress = progress.show
		runs, err := waste.Gather(cmd.Context(), source)
		if progress.clear(); err != nil {
			return remoteError{err}
		}
		printReport(out, waste.Summarise(source, runs, priced), source)
		return writeTrace(traceFile, runs)
	}
	return cmd
}

func parseSince(text string, now time.Time) (time.Time, error) {
	if date, err := time.Parse(time.DateOnly, text); err == nil {
		return date, nil
	}
	if ago, err := model.ParseDuration(text); err == nil && ago > 0 {
		return now.Add(-time.Duration(ago)).Truncate(time.Second), nil
	}
	return time.Time{}, fmt.Errorf("--since is %q, and must be a duration such as 30d or 12h, or a date such as 2026-01-31", text)
}

func printReport(out *printer, report waste.Report, source waste.Source) {
	switch out.format {
	case formatCSV:
		out.err = waste.WriteCSV(out.to, report.Rows())
	case formatHTML:
		out.err = report.WriteHTML(out.to)
	default:
		out.result(report, func() {
			if len(report.Tasks) == 0 {
				out.line("No task run has ended in %s/%s since %s. Check the names: flyteadmin also answers so for a project that it does not have.", report.Project, report.Domain, report.Since.Format(time.DateTime))
				return
			}
			out.table(report.Table())
			out.line("")
			for _, conclusion := range report.Conclusions() {
				out.line("%s", conclusion)
			}
			if source.Prometheus == nil && report.Total.RunsWithPeak < report.Total.Runs {
				out.line("Give --prometheus URL for the peaks of tasks that report none.")
			}
			if slices.ContainsFunc(report.Tasks, func(t waste.Task) bool { return t.Limit == nil }) && source.DefaultMemory == 0 {
				out.line("Give --default-memory for the size of tasks that declare none.")
			}
		})
	}
}

func writeTrace(path string, runs []waste.Run) error {
	if path == "" {
		return nil
	}
	trace := waste.Trace(runs)
	if len(trace) == 0 {
		return fmt.Errorf("%s was not written, since no run has a peak", path)
	}
	var content bytes.Buffer
	if err := waste.WriteCSV(&content, replay.TraceRows(trace)); err != nil {
		return err
	}
	return os.WriteFile(path, content.Bytes(), 0o666)
}
