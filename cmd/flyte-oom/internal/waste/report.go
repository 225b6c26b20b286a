package waste

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"time"

	"k8s.io/utils/ptr"
)

// By says what a row is.
type By string

// The groupings. A version is that of a task.
const (
	ByProject  By = "project"
	ByWorkflow By = "workflow"
	ByTask     By = "task"
	ByVersion  By = "version"
)

func (b *By) String() string { return string(*b) }

// Type is for the flag's help.
func (*By) Type() string { return "grouping" }

// Set takes the flag's value.
func (b *By) Set(value string) error {
	*b = By(value)
	if !slices.Contains([]By{ByProject, ByWorkflow, ByTask, ByVersion}, *b) {
		return errors.New("must be project, workflow, task or version")
	}
	return nil
}

// Key names a run, or with some fields left out, a row.
type Key struct {
	Project  string `json:"project"`
	Domain   string `json:"domain"`
	Workflow string `json:"workflow,omitempty"`
	Name     string `json:"task,omitempty"`
	Version  string `json:"version,omitempty"`
}

func (k Key) scope() string { return k.Project + "/" + k.Domain }

func (b By) keyOf(run *Run) Key {
	key := Key{Project: run.Project, Domain: run.Domain}
	switch b {
	case ByWorkflow:
		key.Workflow = run.Workflow
	case ByTask:
		key.Name = run.Name()
	case ByVersion:
		key.Name = run.Name()
		key.Version = run.Task.GetVersion()
	}
	return key
}

func (b By) hasTasks() bool { return b == ByTask || b == ByVersion }

// Request is what the user has asked for.
type Request struct {
	// Project and Domain are empty for all.
	Project string    `json:"project"`
	Domain  string    `json:"domain"`
	Since   time.Time `json:"since"`
	Until   time.Time `json:"until"`
	By      By        `json:"by"`
	// Price is that of one GiB-hour.
	Price    *float64 `json:"price"`
	Currency string   `json:"currency,omitempty"`
	// Console is the address of Flyte's console, or empty.
	Console string `json:"-"`
}

// Report is the output of flyte-oom report.
type Report struct {
	Request
	// Tasks has first those whose memory is furthest from their use. So has Groups, which is for any other By.
	Tasks  []Row   `json:"tasks"`
	Groups []Row   `json:"groups,omitempty"`
	Total  Figures `json:"total"`
	Cost   *Cost   `json:"cost"`
	// Incomplete means that a call failed. Warnings names it.
	Incomplete bool     `json:"incomplete"`
	Warnings   []string `json:"warnings,omitempty"`

	runs            []*Run
	severalProjects bool
}

// Cost is figures in money. A saving is negative where more is held.
type Cost struct {
	Held   *float64 `json:"held"`
	Wasted *float64 `json:"wasted"`
	Saved  *float64 `json:"saved"`
}

// Summarise makes the report.
func Summarise(request Request, found Found) Report {
	for _, runs := range grouped(found.Runs, ByTask) {
		replayAll(runs)
	}
	report := Report{
		Request: request, Tasks: request.rowsBy(ByTask, found.Runs), Total: figuresOf(found.Runs),
		Incomplete: len(found.Faults) > 0, Warnings: slices.Concat(found.Faults, found.Warnings), runs: found.Runs,
	}
	report.severalProjects = len(grouped(found.Runs, ByProject)) > 1
	report.Cost = request.costOf(report.Total)
	if request.By != ByTask {
		report.Groups = request.rowsBy(request.By, found.Runs)
	}
	return report
}

func grouped(runs []*Run, by By) map[Key][]*Run {
	groups := map[Key][]*Run{}
	for _, run := range runs {
		groups[by.keyOf(run)] = append(groups[by.keyOf(run)], run)
	}
	return groups
}

func (r Request) rowsBy(by By, runs []*Run) []Row {
	rows := []Row{}
	for key, runs := range grouped(runs, by) {
		row := Row{Key: key, Figures: figuresOf(runs), runs: runs}
		row.Cost = r.costOf(row.Figures)
		row.Execution = exampleOf(runs).Execution
		if r.Console != "" {
			row.URL, _ = url.JoinPath(r.Console, "projects", key.Project, "domains", key.Domain, "executions", row.Execution)
		}
		if by.hasTasks() {
			row.describeTask()
		}
		rows = append(rows, row)
	}
	misfit := func(row Row) float64 { return ptr.Deref(row.Wasted, -1) + orZero(row.AboveRequest) }
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(misfit(b), misfit(a)), cmp.Compare(ptr.Deref(b.Held, -1), ptr.Deref(a.Held, -1)),
			cmp.Compare(a.Name, b.Name), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Workflow, b.Workflow),
			cmp.Compare(a.scope(), b.scope()))
	})
	return rows
}

// exampleOf returns the latest run that failed for memory, or else the latest.
func exampleOf(runs []*Run) *Run {
	for _, run := range slices.Backward(runs) {
		if run.Last().OutOfMemory {
			return run
		}
	}
	return runs[len(runs)-1]
}

func (r Request) costOf(f Figures) *Cost {
	if r.Price == nil {
		return nil
	}
	return &Cost{Held: r.priced(f.Held), Wasted: r.priced(f.Wasted), Saved: r.priced(f.Enforced.Saved)}
}

func (r Request) priced(gibHours *float64) *float64 {
	if gibHours == nil || r.Price == nil {
		return nil
	}
	return ptr.To(*gibHours * *r.Price)
}

// rows are those that the user has asked for.
func (r Report) rows() []Row {
	if r.By == ByTask {
		return r.Tasks
	}
	return r.Groups
}
