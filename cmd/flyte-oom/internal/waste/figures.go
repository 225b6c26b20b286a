package waste

import (
	"cmp"

	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/grow"
	"github.com/flyte-oom/flyte-oom/internal/settings"
)

const byteSecondsPerGiBHour = (1 << 30) * 3600

// Figures add up over runs. Memory is in GiB-hours, and a pod holds what it requests. A nil number is not known.
type Figures struct {
	Runs            int `json:"runs"`
	RunsWithPeak    int `json:"runsWithPeak"`
	FailedForMemory int `json:"failedForMemory"`
	// PeakSources counts RunsWithPeak by where that came from.
	PeakSources map[sizing.Source]int `json:"peakSources,omitempty"`
	// ElementsWithoutReport have no policy, or their map is too wide for reports.
	ElementsWithoutReport int `json:"elementsWithoutReport"`
	// Measured is the runs with a peak whose size and run time are known too.
	Measured int `json:"measuredRuns"`
	// Uncounted is the runs that Held lacks in whole or in part.
	Uncounted int `json:"uncountedRuns"`
	// Held counts each attempt whose size and time are known, and Lost those of them that ran out of memory.
	Held *float64 `json:"held"`
	Lost *float64 `json:"lostToKills"`
	// From here to FitKills, only the runs with a peak count. Used is the peak over the whole run time.
	HeldWithPeak *float64 `json:"heldWithPeak"`
	Used         *float64 `json:"used"`
	// Wasted is what those runs held beyond their peaks, plus Lost.
	Wasted *float64 `json:"wasted"`
	// WastedWithPeak is the part of Wasted that is from the runs with a peak.
	WastedWithPeak *float64 `json:"wastedWithPeak"`
	// AboveRequest is what they used beyond the request that they declare.
	AboveRequest *float64 `json:"usedAboveRequest"`
	// Request and Fit are what learning would have held in place of HeldWithPeak, and FitKills the kills of the latter.
	Request  *float64 `json:"requestWouldHold"`
	Fit      *float64 `json:"fitWouldHold"`
	FitKills int      `json:"fitKills"`

	Enforced   Enforced   `json:"enforced"`
	Observed   Observed   `json:"observed"`
	CouldLearn CouldLearn `json:"couldLearn"`
	CPU        CPU        `json:"cpu"`
}

// Enforced is what the plugin did.
type Enforced struct {
	Runs    int `json:"runs"`
	Rescued int `json:"rescued"`
	// NeededLearntLimit counts the runs that started at a learnt limit, and used more than the declared one.
	NeededLearntLimit int `json:"neededLearntLimit"`
	// FailedForMemory is the part of the Figures' that the plugin handled.
	FailedForMemory int `json:"failedForMemory"`
	// Stopped counts the runs that failed for want of memory, by what kept them from growing.
	Stopped           map[string]int `json:"stopped,omitempty"`
	LearningKills     int            `json:"learningKills"`
	LearningEvictions int            `json:"learningEvictions"`
	// Saved is against the declared requests. Growth, and the attempts that learning lost, take from it.
	Saved *float64 `json:"saved"`
	// Saved is SavedByLearning less what grown attempts added, in the runs that then succeeded and in the others.
	SavedByLearning *float64 `json:"savedByLearning"`
	AddedForRescues *float64 `json:"addedForRescues"`
	AddedInVain     *float64 `json:"addedInVain"`
}

// Observed is what enforcing would have changed where the plugin only observed.
type Observed struct {
	Runs       int `json:"runs"`
	WouldGrow  int `json:"wouldGrow"`
	WouldStart int `json:"wouldStartAtALearntSize"`
	// WouldKill counts those of the latter whose peak is above that size.
	WouldKill int      `json:"wouldKill"`
	WouldSave *float64 `json:"wouldSave"`
}

// CouldLearn is about the runs with a peak whose tasks do not learn.
type CouldLearn struct {
	Runs         int      `json:"runs"`
	Held         *float64 `json:"held"`
	RequestSaves *float64 `json:"requestWouldSave"`
	FitSaves     *float64 `json:"fitWouldSave"`
	FitKills     int      `json:"fitKills"`
}

// add makes a total known, if the amount is.
func add(total **float64, amount *float64) {
	if amount != nil {
		addKnown(total, *amount)
	}
}

func addKnown(total **float64, amount float64) {
	if *total == nil {
		*total = new(float64)
	}
	**total += amount
}

func gibHours(bytes int64, seconds float64) *float64 {
	if bytes <= 0 || seconds <= 0 {
		return nil
	}
	return ptr.To(float64(bytes) * seconds / byteSecondsPerGiBHour)
}

func orZero(amount *float64) float64 { return ptr.Deref(amount, 0) }

func countIf(count *int, counts bool) {
	if counts {
		*count++
	}
}

func increment[K comparable](counts *map[K]int, key K) {
	if *counts == nil {
		*counts = map[K]int{}
	}
	(*counts)[key]++
}

func figuresOf(runs []*Run) (f Figures) {
	for _, run := range runs {
		f.include(run)
	}
	return f
}

func (f *Figures) include(run *Run) {
	last := run.Last()
	f.Runs++
	if run.Peak() > 0 {
		f.RunsWithPeak++
		increment(&f.PeakSources, last.Peak.Source)
	}
	countIf(&f.ElementsWithoutReport, run.LacksReport())
	countIf(&f.FailedForMemory, last.OutOfMemory && !last.Succeeded())
	uncounted := false
	// The replay has no failures but kills, so the others are left out on both sides.
	var comparable float64
	for _, pod := range run.Attempts {
		held := gibHours(pod.Held, pod.Seconds)
		if held == nil {
			uncounted = true
			continue
		}
		add(&f.Held, held)
		addKnown(&f.Lost, 0)
		if pod.OutOfMemory && !pod.Succeeded() {
			add(&f.Lost, held)
			add(&f.Wasted, held)
		}
		if pod.Succeeded() || pod.OutOfMemory {
			comparable += *held
		}
	}
	countIf(&f.Uncounted, uncounted)
	f.CPU.include(run)
	if run.measured() {
		f.includeMeasured(run, comparable)
	}
	switch settings.Mode(run.Mode()) {
	case settings.Enforce:
		f.Enforced.include(run)
	case settings.Observe:
		f.Observed.include(run)
	}
}

func (f *Figures) includeMeasured(run *Run, held float64) {
	last := run.Last()
	request := run.replayed.request.ByteSeconds / byteSecondsPerGiBHour
	fit := run.replayed.fit.ByteSeconds / byteSecondsPerGiBHour
	addKnown(&f.HeldWithPeak, held)
	add(&f.Used, gibHours(run.Peak(), last.Seconds))
	unused := orZero(gibHours(last.Held-run.Peak(), last.Seconds))
	addKnown(&f.Wasted, unused)
	addKnown(&f.WastedWithPeak, unused+held-orZero(gibHours(last.Held, last.Seconds)))
	f.Measured++
	addKnown(&f.AboveRequest, orZero(gibHours(run.Peak()-run.Declared.Request, last.Seconds)))
	addKnown(&f.Request, request)
	addKnown(&f.Fit, fit)
	f.FitKills += run.replayed.fit.Kills
	if !run.Learns() {
		f.CouldLearn.Runs++
		addKnown(&f.CouldLearn.Held, held)
		addKnown(&f.CouldLearn.RequestSaves, held-request)
		addKnown(&f.CouldLearn.FitSaves, held-fit)
		f.CouldLearn.FitKills += run.replayed.fit.Kills
	}
}

// unrecorded stands for the ceiling in the events of an earlier release.
const unrecorded = "unrecorded"

func (e *Enforced) include(run *Run) {
	last := run.Last()
	e.Runs++
	outgrew := false
	for number, pod := range run.Attempts {
		lost := run.LostToLearning(number)
		countIf(&e.LearningEvictions, lost && pod.Evicted())
		countIf(&e.LearningKills, lost && pod.OutOfMemory && !pod.Evicted())
		held, declared := gibHours(pod.Held, pod.Seconds), gibHours(run.Declared.Request, pod.Seconds)
		if held != nil && declared != nil {
			saved := *declared - *held
			if lost {
				saved = -*held
			}
			e.addSaving(run, saved, outgrew || !run.Learns())
		}
		action, _ := decision(pod)
		outgrew = outgrew || (!lost && action == grow.Grow)
	}
	countIf(&e.Rescued, outgrew && last.Succeeded())
	countIf(&e.NeededLearntLimit, !outgrew && run.neededLearntLimit())
	countIf(&e.FailedForMemory, last.OutOfMemory && !last.Succeeded())
	if action, stoppedBy := decision(*last); !last.Succeeded() && (stoppedBy != "" || action == grow.Stop) {
		increment(&e.Stopped, cmp.Or(stoppedBy, unrecorded))
	}
}

// addSaving takes one attempt's, which is negative if that held more than declared.
func (e *Enforced) addSaving(run *Run, saved float64, byGrowth bool) {
	addKnown(&e.Saved, saved)
	switch {
	case !byGrowth:
		addKnown(&e.SavedByLearning, saved)
	case run.Last().Succeeded():
		addKnown(&e.AddedForRescues, 0-saved)
	default:
		addKnown(&e.AddedInVain, 0-saved)
	}
}

func (o *Observed) include(run *Run) {
	first := run.Attempts[0]
	o.Runs++
	action, stoppedBy := decision(first)
	countIf(&o.WouldGrow, action == grow.Grow && stoppedBy == "")
	limit := idl.MemoryBytes(first.Report.WouldStart)
	would := gibHours(cmp.Or(idl.MemoryBytes(first.Report.WouldRequest), limit), first.Seconds)
	countIf(&o.WouldStart, limit > 0)
	switch {
	case would == nil:
	case first.Succeeded() && first.Peak.Proven() > limit:
		o.WouldKill++
		addKnown(&o.WouldSave, -*would/2) // As in a replay, it dies half-way.
	default:
		addKnown(&o.WouldSave, orZero(gibHours(first.Held, first.Seconds))-*would)
	}
}
