package waste

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/cmd/flyte-oom/internal/replay"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
)

const byteSecondsPerGiBHour = (1 << 30) * 3600

// Report is the output of flyte-oom report. A nil number is not known.
type Report struct {
	Project string    `json:"project"`
	Domain  string    `json:"domain"`
	Since   time.Time `json:"since"`
	// Tasks has the worst waste first.
	Tasks []Task  `json:"tasks"`
	Total Figures `json:"total"`
	// Price is that of one GiB-hour.
	Price *float64 `json:"price"`
	Cost  *Cost    `json:"cost"`
}

// Cost is the totals in money.
type Cost struct {
	Held   *float64 `json:"held"`
	Wasted *float64 `json:"wasted"`
	// SavedByFit is negative if learn=fit would have held more.
	SavedByFit *float64 `json:"savedByFit"`
}

// Task is one task's runs, of all its versions. Sizes are bytes.
type Task struct {
	Name string `json:"task"`
	// Request and Limit are what the latest run declared.
	Request     *int64 `json:"declaredRequest"`
	Limit       *int64 `json:"declaredLimit"`
	MedianPeak  *int64 `json:"medianPeak"`
	HighestPeak *int64 `json:"highestPeak"`
	// Declare is a size at which each of the runs would have succeeded, as far as that is known.
	Declare *int64 `json:"declare"`
	Figures

	runs []Run
}

// Figures add up over tasks. Memory is in GiB-hours, and a pod holds what it requests.
type Figures struct {
	Runs            int `json:"runs"`
	RunsWithPeak    int `json:"runsWithPeak"`
	FailedForMemory int `json:"failedForMemory"`
	// Uncounted is the runs that Held lacks in whole or in part.
	Uncounted int `json:"uncountedRuns"`
	// Held counts each attempt whose size and time are known, and Lost those of them that ran out of memory.
	Held *float64 `json:"held"`
	Lost *float64 `json:"lostToKills"`
	// The rest count only the runs with a peak. Used is the peak over the whole run time.
	HeldWithPeak *float64 `json:"heldWithPeak"`
	Used         *float64 `json:"used"`
	// Wasted is what those runs held beyond their peaks, plus Lost.
	Wasted *float64 `json:"wasted"`
	// Fit is what learn=fit would have held in place of HeldWithPeak, and FitKills the kills in that replay.
	Fit      *float64 `json:"fitWouldHold"`
	FitKills int      `json:"fitKills"`
}

// add makes a total known, if the amount is.
func add(total **float64, amount *float64) {
	if amount != nil {
		*total = ptr.To(ptr.Deref(*total, 0) + *amount)
	}
}

func gibHours(bytes int64, seconds float64) *float64 {
	if bytes <= 0 || seconds <= 0 {
		return nil
	}
	return ptr.To(float64(bytes) * seconds / byteSecondsPerGiBHour)
}

func known(bytes int64) *int64 {
	if bytes <= 0 {
		return nil
	}
	return &bytes
}

// Summarise takes the runs oldest first. price may be nil.
func Summarise(source Source, runs []Run, price *float64) Report {
	byTask := map[string][]Run{}
	for _, run := range runs {
		byTask[run.Task] = append(byTask[run.Task], run)
	}
	report := Report{Project: source.Project, Domain: source.Domain, Since: source.Since, Tasks: []Task{}, Price: price}
	for name, runs := range byTask {
		report.Tasks = append(report.Tasks, summariseTask(name, runs))
	}
	slices.SortFunc(report.Tasks, func(a, b Task) int {
		return cmp.Or(cmp.Compare(ptr.Deref(b.Wasted, -1), ptr.Deref(a.Wasted, -1)), cmp.Compare(ptr.Deref(b.Held, -1), ptr.Deref(a.Held, -1)), cmp.Compare(a.Name, b.Name))
	})
	for _, task := range report.Tasks {
		report.Total.include(task.Figures)
	}
	if price != nil {
		cost := func(amount *float64) *float64 {
			if amount == nil {
				return nil
			}
			return ptr.To(*amount * *price)
		}
		report.Cost = &Cost{cost(report.Total.Held), cost(report.Total.Wasted), cost(report.Total.Saved())}
	}
	return report
}

// Saved is what learn=fit would have saved on the runs with a peak.
func (f Figures) Saved() *float64 {
	if f.Fit == nil {
		return nil
	}
	return ptr.To(*f.HeldWithPeak - *f.Fit)
}

func (f *Figures) include(other Figures) {
	f.Runs, f.RunsWithPeak, f.FailedForMemory, f.FitKills = f.Runs+other.Runs, f.RunsWithPeak+other.RunsWithPeak, f.FailedForMemory+other.FailedForMemory, f.FitKills+other.FitKills
	f.Uncounted += other.Uncounted
	add(&f.Held, other.Held)
	add(&f.Lost, other.Lost)
	add(&f.HeldWithPeak, other.HeldWithPeak)
	add(&f.Used, other.Used)
	add(&f.Wasted, other.Wasted)
	add(&f.Fit, other.Fit)
}

func summariseTask(name string, runs []Run) Task {
	latest := runs[len(runs)-1].Declared
	task := Task{Name: name, Request: known(latest.Request), Limit: known(latest.Limit), runs: runs}
	var (
		peaks []int64
		seen  []learn.Observation
	)
	for _, run := range runs {
		task.include(run.figures())
		if peak := run.peak(); peak > 0 {
			peaks = append(peaks, peak)
		}
		for _, attempt := range run.Attempts {
			if attempt.Succeeded {
				seen = append(seen, learn.Observation{Outcome: learn.Succeeded, Size: attempt.Size.Limit, Peak: run.peak(), Sampled: !attempt.Reported})
			} else if attempt.OutOfMemory {
				seen = append(seen, learn.Observation{Outcome: learn.Killed, Size: attempt.Size.Limit})
			}
		}
	}
	if slices.Sort(peaks); len(peaks) > 0 {
		task.MedianPeak, task.HighestPeak = known((peaks[(len(peaks)-1)/2]+peaks[len(peaks)/2])/2), known(peaks[len(peaks)-1])
	}
	task.Declare = known(learn.Enough(seen))
	if trace := Trace(runs); len(trace) > 0 {
		held, kills := replay.Fit(trace, replay.Options{Recorded: true})
		task.Fit, task.FitKills = ptr.To(held/byteSecondsPerGiBHour), kills
	}
	return task
}

func (r Run) last() Pod { return r.Attempts[len(r.Attempts)-1] }

// peak is zero unless the run succeeded. Prometheus cannot show more than the limit let a task hold.
func (r Run) peak() int64 {
	if last := r.last(); last.Succeeded {
		return min(last.Peak, cmp.Or(last.Size.Limit, last.Peak))
	}
	return 0
}

// measured reports whether the run can be compared with its peak.
func (r Run) measured() bool {
	return r.peak() > 0 && r.Declared.Limit > 0 && gibHours(r.last().Size.Request, r.last().Seconds) != nil
}

func (r Run) figures() Figures {
	figures, last := Figures{Runs: 1}, r.last()
	if r.peak() > 0 {
		figures.RunsWithPeak = 1
	}
	if last.OutOfMemory && !last.Succeeded {
		figures.FailedForMemory = 1
	}
	for _, attempt := range r.Attempts {
		held := gibHours(attempt.Size.Request, attempt.Seconds)
		if held == nil {
			figures.Uncounted = 1
		}
		if add(&figures.Held, held); attempt.OutOfMemory {
			add(&figures.Lost, held)
			add(&figures.Wasted, held)
		} else if held != nil {
			add(&figures.Lost, ptr.To(0.0))
		}
		// The replay has no other failures, so they are left out on both sides.
		if r.measured() && (attempt.Succeeded || attempt.OutOfMemory) {
			add(&figures.HeldWithPeak, held)
		}
	}
	if r.measured() {
		figures.Used = gibHours(r.peak(), last.Seconds)
		add(&figures.Wasted, ptr.To(max(*gibHours(last.Size.Request, last.Seconds)-*figures.Used, 0)))
	}
	return figures
}

// Trace returns the runs with a peak, as replay takes them.
func Trace(runs []Run) (trace []replay.Run) {
	for _, run := range runs {
		if last := run.last(); run.measured() {
			row := replay.Run{
				Task: run.Task, SubmitMs: run.Attempts[0].From.UnixMilli(), CompleteMs: max(last.To.UnixMilli(), run.Attempts[0].From.UnixMilli()),
				Peak: run.peak(), RuntimeMs: max(int64(last.Seconds*1000), 1), Requested: run.Declared.Limit, Reserved: run.Declared.Request,
			}
			if !last.Reported {
				row.Sampled = 1
			}
			trace = append(trace, row)
		}
	}
	return trace
}
