package waste

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

// Title names the projects and domains.
func (r Request) Title() string {
	switch {
	case r.Project == "" && r.Domain == "":
		return "all projects"
	case r.Project == "":
		return "the domain " + r.Domain + " of all projects"
	default:
		return strings.TrimSuffix(r.Project+"/"+r.Domain, "/")
	}
}

// Period is in UTC.
func (r Request) Period() string {
	short := func(t time.Time) string { return strings.TrimSuffix(t.UTC().Format(time.DateOnly+" 15:04"), " 00:00") }
	return "from " + short(r.Since) + " until " + short(r.Until) + " UTC"
}

// Legend explains the table.
func (r Report) Legend() string {
	unit := r.unit().Name
	if r.Total.CPU != (CPU{}) {
		unit += ", CPU in core-hours"
	}
	if r.Price != nil {
		unit += ", and costs are in " + r.Currency
	}
	return fmt.Sprintf("Memory over time is in %s. Two sizes are a request and a limit, and %s is unknown. A size is "+
		"declared on the task, unless a note says otherwise.",
		unit, unknown)
}

// Conclusions puts the totals into sentences.
func (r Report) Conclusions() []string {
	total := r.Total
	lines := []string{english.Sprintf("%d of %s had a peak.", total.RunsWithPeak, count(total.Runs, "run"))}
	if total.RunsWithPeak > 0 {
		lines[0] = strings.TrimSuffix(lines[0], ".") + ": " + Sources(total.PeakSources) + "."
	}
	if total.Used != nil {
		lines[0] += fmt.Sprintf(" They held %s and used %s of that.", r.amount(*total.HeldWithPeak),
			share(total.Used, total.HeldWithPeak))
	}
	if cpu := total.CPU; cpu.Runs > 0 {
		lines = append(lines, fmt.Sprintf("The %s whose CPU use is known requested %s core-hours and used %s of that.",
			count(cpu.Runs, "run"), number(cpu.Requested), share(cpu.Used, cpu.Requested)))
	}
	if total.Uncounted > 0 {
		lines = append(lines, english.Sprintf("The totals are too low: for %d of the runs, an attempt's size or run time "+
			"is unknown.", total.Uncounted))
	}
	if total.ElementsWithoutReport > 0 {
		lines = append(lines, WithoutReport(total.ElementsWithoutReport))
	}
	if total.Enforced.Runs > 0 {
		lines = append(lines, r.whatHappened())
	}
	if warning := r.wouldFail(); warning != "" {
		lines = append(lines, warning)
	}
	if total.Observed.Runs > 0 {
		lines = append(lines, r.whatEnforcingWouldChange())
	}
	if could := total.CouldLearn; could.Runs > 0 {
		lines = append(lines, fmt.Sprintf("On the %s with a peak and no learning, learn=request would have %s. learn=fit "+
			"would have %s, with %s.",
			count(could.Runs, "run"), r.saving(*could.RequestSaves), r.saving(*could.FitSaves), count(could.FitKills, "kill")))
		if min(*could.RequestSaves, *could.FitSaves) < 0 {
			lines[len(lines)-1] += " This estimate starts with nothing learnt, and has each killed attempt last half of its run."
		}
	}
	if r.Cost != nil {
		lines = append(lines, fmt.Sprintf("At the price given, the memory cost %s, of which %s was wasted.",
			r.money(r.Cost.Held), r.money(r.Cost.Wasted)))
	}
	if warning := r.wouldRunAgain(); warning != "" {
		lines = append(lines, warning)
	}
	return lines
}

// wouldRunAgain names the tasks that an operator may want to exempt. Those that ran out of memory come first.
func (r Report) wouldRunAgain() string {
	var killed, others []string
	for _, task := range r.Tasks {
		if task.NoRetries && task.FailedForMemory > 0 {
			killed = append(killed, fmt.Sprintf("%s (%s)", task.Name, count(task.FailedForMemory, "OOM")))
		} else if task.NoRetries {
			others = append(others, task.Name)
		}
	}
	names := slices.Concat(killed, slices.Compact(slices.Sorted(slices.Values(others))))
	if len(names) == 0 {
		return ""
	}
	return "These tasks have no retries of their own, and a policy would run them again after an OOM. " +
		"Exempt any that must not run twice: " + listed(names) + "."
}

// wouldFail names the tasks that rely on the plugin.
func (r Report) wouldFail() string {
	var names []string
	for _, task := range r.Tasks {
		if runs := task.Enforced.Rescued + task.Enforced.NeededLearntLimit; runs > 0 {
			names = append(names, fmt.Sprintf("%s (%s)", task.Name, count(runs, "run")))
		}
	}
	if len(names) == 0 {
		return ""
	}
	return "These tasks would fail after a roll-back, unless they declare more first: " + listed(names) + "."
}

func listed(names []string) string {
	const mostNamed = 20
	if more := len(names) - mostNamed; more > 0 {
		names = append(names[:mostNamed], english.Sprintf("and %d more, which the JSON and the CSV mark", more))
	}
	return strings.Join(names, ", ")
}

// WithoutReport says why so many elements have none.
func WithoutReport(elements int) string {
	return "No report for " + count(elements, "map element") + ": either no policy applied, or the map is too wide."
}

// Sources says where so many peaks came from, and what such a peak is worth.
func Sources(counts map[sizing.Source]int) string {
	words := map[sizing.Source]string{
		sizing.Reported: "the task itself (exact)", sizing.Prometheus: "Prometheus (samples, which can miss a spike)",
		sizing.MetricsAPI: "the metrics API (samples, which can miss a spike and count cached files)",
		sizing.Eviction:   "an eviction",
	}
	var parts []string
	for _, source := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, english.Sprintf("%d from %s", counts[source], cmp.Or(words[source], "an unknown source")))
	}
	return strings.Join(parts, ", ")
}

func (r Request) money(amount *float64) string { return money(amount) + " " + r.Currency }

func (r Report) whatHappened() string {
	enforced := r.Total.Enforced
	words := english.Sprintf("The plugin handled %s and rescued %d.", count(enforced.Runs, "run"), enforced.Rescued)
	if enforced.NeededLearntLimit > 0 {
		words += english.Sprintf(" A further %d finished only through a learnt limit.", enforced.NeededLearntLimit)
	}
	var stops []string
	for _, by := range slices.Sorted(maps.Keys(enforced.Stopped)) {
		stops = append(stops, english.Sprintf("%d by %s", enforced.Stopped[by], cmp.Or(ceilings[by], by)))
	}
	if len(stops) > 0 {
		words += " Runs stopped: " + strings.Join(stops, ", ") + "."
	}
	if slices.ContainsFunc(r.runs, func(run *Run) bool { return run.Learns() }) {
		words += fmt.Sprintf(" Learning caused %s and %s.", count(enforced.LearningKills, "kill"),
			count(enforced.LearningEvictions, "eviction"))
	}
	if vain := orZero(enforced.AddedInVain); vain > 0 {
		words += " Growth added " + r.amount(vain) + " to runs that failed all the same."
	}
	return words
}

// ceilings has words for the values of StoppedBy.
var ceilings = map[string]string{
	"policy": "the policy's limit", "operator": "the operator's limit", "platform": "the platform's limit",
	"limit-range": "a LimitRange", "resource-quota": "a ResourceQuota", "admission": "the cluster's refusal",
	"unschedulable": "the size of the nodes",
	"retries":       "the end of their retries", "sandbox": "a limit too small to start",
	unrecorded: "a ceiling that was not recorded",
}

func (r Report) whatEnforcingWouldChange() string {
	observed := r.Total.Observed
	words := english.Sprintf("The plugin observed %s. Enforcing would have retried %d with more memory, and started %d "+
		"at a learnt size.",
		count(observed.Runs, "run"), observed.WouldGrow, observed.WouldStart)
	if observed.WouldSave != nil {
		words += fmt.Sprintf(" That would have %s, with %s.", r.saving(*observed.WouldSave),
			count(observed.WouldKill, "kill"))
	}
	return words
}

// amount is in the unit that suits the whole report.
func (r Report) amount(gibHours float64) string { return unitFor(orZero(r.Total.Held)).named(gibHours) }

func (r Report) saving(gibHours float64) string {
	size := math.Abs(gibHours)
	amount := r.amount(size)
	if r.Price != nil {
		amount += " (" + r.money(r.priced(&size)) + ")"
	}
	if gibHours < 0 {
		return "held a further " + amount
	}
	return "saved " + amount
}
