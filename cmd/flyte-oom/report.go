package main

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/input"
	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/replay"
	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/waste"
)

// mostWarnings keeps an outage from filling the terminal. The JSON has them all.
const mostWarnings = 20

type reportFlags struct {
	remote            remoteFlags
	prometheus        prometheusFlags
	period            periodFlags
	by                waste.By
	traceFile         string
	defaultMemory     memory
	price             float64
	currency, console string
}

func reportCommand(out *printer) *cobra.Command {
	flags := reportFlags{by: waste.ByTask}
	cmd := &cobra.Command{
		Use:   "report [-p PROJECT] [-d DOMAIN] [--since 30d] [--until DATE] [--prometheus URL]",
		Short: "Show the memory that tasks waste, what the plugin has saved, and what it could",
		Example: "  flyte-oom report --since 2026-01-01 --until 2026-02-01 --prometheus http://localhost:9090 -o html " +
			"> january.html",
		Args:        cobra.NoArgs,
		Annotations: map[string]string{moreFormats: "true"},
		RunE:        func(cmd *cobra.Command, _ []string) error { return flags.run(cmd, out) },
	}
	flags.remote.addTo(cmd)
	flags.prometheus.addTo(cmd)
	flags.period.addTo(cmd)
	cmd.Flags().Var(&flags.by, "by", "what a row is: project, workflow, task or version")
	cmd.Flags().StringVar(&flags.traceFile, "trace", "", "also write the runs with a peak to this file, for replay")
	cmd.Flags().Var(&flags.defaultMemory, "default-memory",
		"what flyteadmin gives a task that declares no memory (task_resources.defaults.memory)")
	cmd.Flags().Float64Var(&flags.price, "price", 0, "the price of a GiB-hour")
	cmd.Flags().StringVar(&flags.currency, "currency", "USD", "the currency of --price")
	cmd.Flags().StringVar(&flags.console, "console", "",
		"the URL of Flyte's console, for links (default /console at flyteadmin's host)")
	return cmd
}

func (f *reportFlags) run(cmd *cobra.Command, out *printer) error {
	request, err := f.request(cmd)
	if err != nil {
		return err
	}
	found, err := f.gather(cmd, request)
	if err != nil {
		return err
	}
	report := waste.Summarise(request, found)
	(&printer{to: cmd.ErrOrStderr()}).warnings(report.Warnings[:min(len(report.Warnings), mostWarnings)])
	if report.Incomplete && len(found.Runs) == 0 {
		return remoteError{errors.New("no run could be read")}
	}
	err = writeTrace(cmd, f.traceFile, found.Runs)
	printReport(out, report)
	if report.Incomplete {
		return remoteError{errors.Join(errors.New("the report is incomplete; the warnings name the calls that failed"), err)}
	}
	return err
}

func (f *reportFlags) request(cmd *cobra.Command) (request waste.Request, err error) {
	request = waste.Request{Project: f.remote.project, Domain: f.remote.domain, By: f.by}
	if cmd.Flags().Changed("price") {
		if !(f.price > 0) || math.IsInf(f.price, 0) {
			return request, errors.New("--price must be above zero, such as 0.005")
		}
		request.Price, request.Currency = &f.price, f.currency
	}
	if request.Console, err = f.remote.consoleURL(cmd.Context(), f.console); err != nil {
		return request, err
	}
	request.Since, request.Until, err = f.period.parse(time.Now())
	return request, err
}

func (f *reportFlags) gather(cmd *cobra.Command, request waste.Request) (found waste.Found, err error) {
	ctx := cmd.Context()
	progress := newProgress(cmd.ErrOrStderr())
	defer progress.clear()
	source := waste.Source{
		Since: request.Since, Until: request.Until, DefaultMemory: int64(f.defaultMemory), Progress: progress.show,
	}
	if source.Prometheus, err = f.prometheus.client(); err != nil {
		return found, err
	}
	if source.Admin, err = f.remote.connect(ctx); err != nil {
		return found, err
	}
	if source.Scopes, err = f.remote.scopes(ctx, source.Admin); err != nil {
		return found, err
	}
	found = waste.Gather(ctx, source)
	if ctx.Err() != nil {
		return found, remoteError{ctx.Err()}
	}
	return found, nil
}

func printReport(out *printer, report waste.Report) {
	switch out.format {
	case formatCSV:
		out.err = waste.WriteCSV(out.to, report.Rows())
	case formatHTML:
		out.err = report.WriteHTML(out.to)
	default:
		out.result(report, func() {
			if len(report.Tasks) == 0 {
				out.line("No task run has ended in %s, in the executions started %s.", report.Title(), report.Period())
				return
			}
			for _, headline := range report.Headlines() {
				out.line("%s: %s %s (%s)", headline.Label, headline.Figure, headline.Unit, headline.Remark)
			}
			out.line("")
			out.table(report.Table())
			out.line("")
			out.line("%s", report.Legend())
			for _, conclusion := range report.Conclusions() {
				out.line("%s", conclusion)
			}
			for i, line := range report.LinesToPaste() {
				if i == 0 {
					out.line("")
					out.line("The largest savings:")
				}
				out.line("  %s", line)
			}
		})
	}
}

// writeTrace leaves out the oldest runs if replay could not read them all.
func writeTrace(cmd *cobra.Command, path string, runs []*waste.Run) error {
	if path == "" {
		return nil
	}
	trace := waste.Trace(runs)
	if len(trace) == 0 {
		return fmt.Errorf("%s was not written, since no run has a peak", path)
	}
	for all := len(trace); ; trace = trace[len(trace)/20+1:] {
		var content bytes.Buffer
		if err := waste.WriteCSV(&content, replay.TraceRows(trace)); err != nil {
			return err
		}
		if content.Len() > input.MostForData<<20 {
			continue
		}
		if len(trace) < all {
			warning := fmt.Sprintf("%s has only the latest %d of %d runs, since replay reads %d MiB; for the others, give an "+
				"earlier --until", path, len(trace), all, input.MostForData)
			(&printer{to: cmd.ErrOrStderr()}).warnings([]string{warning})
		}
		return os.WriteFile(path, content.Bytes(), 0o666)
	}
}
