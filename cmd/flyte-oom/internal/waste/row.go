package waste

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/internal/advice"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/settings"
)

// Row is the runs with one Key. Only that of a task or a version has sizes, which are bytes.
type Row struct {
	Key
	// Sizes has what the latest run declared. Its advice covers all places, and is nil for a job.
	Sizes
	MedianPeak  *int64 `json:"medianPeak"`
	HighestPeak *int64 `json:"highestPeak"`
	// UnderRequested means that the median peak is above the declared request.
	UnderRequested bool    `json:"usesMoreThanItRequests"`
	Places         []Place `json:"places,omitempty"`
	// NoRetries means that the task has no retries of its own, and that no policy is enforced for it.
	NoRetries bool `json:"noOwnRetries"`
	// Execution is the latest one that failed for memory, or else the latest one. URL is its page in Flyte's console.
	Execution string `json:"execution"`
	URL       string `json:"url,omitempty"`
	// Notes say what to look at, and why a number is not known.
	Notes []string `json:"notes,omitempty"`
	Figures
	Cost *Cost `json:"cost"`

	runs []*Run
}

// Sizes is what is declared, and what to declare in its place.
type Sizes struct {
	DeclaredRequest *int64 `json:"declaredRequest"`
	Limit           *int64 `json:"declaredLimit"`
	DeclareRequest  *int64 `json:"declareRequest"`
	// Declare is a limit at which each of the runs would have succeeded, as far as that is known.
	Declare *int64 `json:"declare"`
}

// Place is the advice for one of the places that declare a task's memory.
type Place struct {
	Where     string `json:"where"`
	Group     string `json:"group,omitempty"`
	Replicas  int    `json:"replicas,omitempty"`
	Container string `json:"container,omitempty"`
	Kills     int    `json:"kills"`
	Sizes
	// Peak is the highest that any source has seen. For a group, it is that of the pod that used most.
	Peak       *int64        `json:"highestPeak"`
	PeakSource sizing.Source `json:"peakSource,omitempty"`
	Grounds    string        `json:"grounds,omitempty"`
	// Line declares the advised size. It is empty if that is declared already.
	Line string `json:"line,omitempty"`
	Leak string `json:"leak,omitempty"`
	// Saves is the GiB-hours that the runs which succeeded would not have held with that request.
	Saves *float64 `json:"adviceSaves"`

	// isPlain means the primary container, as the task itself declares it.
	isPlain                  bool
	hasParts, needsNoGrounds bool
}

func known(bytes int64) *int64 {
	if bytes <= 0 {
		return nil
	}
	return &bytes
}

func sizesOf(declared, advised sizing.Size) Sizes {
	return Sizes{known(sizing.Requested(declared)), known(declared.Bytes()), known(sizing.Requested(advised)),
		known(advised.Bytes())}
}

func (r *Row) describeTask() {
	var peaks []int64
	above := 0
	for _, run := range r.runs {
		if peak := run.Peak(); peak > 0 {
			peaks = append(peaks, peak)
			countIf(&above, run.Declared.Request > 0 && peak > run.Declared.Request)
		}
	}
	slices.Sort(peaks)
	if len(peaks) > 0 {
		r.MedianPeak = known((peaks[(len(peaks)-1)/2] + peaks[len(peaks)/2]) / 2)
		r.HighestPeak = known(peaks[len(peaks)-1])
	}
	r.UnderRequested = above > len(peaks)/2

	var advised sizing.Size
	for _, given := range advice.For(plain(r.runs)) {
		if given.ContainerID == sizing.Primary && given.Size.Bytes() > advised.Bytes() {
			advised = given.Size
		}
		r.Places = append(r.Places, Place{
			Where: given.Where(), Group: given.Group, Replicas: given.Replicas, Container: given.Name, Kills: given.Kills,
			Sizes: sizesOf(given.Declared, given.Size), Grounds: given.Grounds, Line: given.Line(), Leak: given.Leak,
			Saves: r.savingOf(given), isPlain: given.Place == advice.Place{}, hasParts: given.HasParts(),
			Peak: known(given.Peak.Bytes), PeakSource: given.Peak.Source, needsNoGrounds: given.Lowers(),
		})
	}
	latest := r.runs[len(r.runs)-1]
	r.Sizes = sizesOf(latest.Declared, advised)
	r.NoRetries = latest.NoRetries && latest.Mode() != string(settings.Enforce)
	r.Notes = r.notes()
}

func (r *Row) savingOf(given advice.Advice) (saving *float64) {
	if given.ContainerID != sizing.Primary || given.Line() == "" {
		return nil
	}
	for _, run := range r.runs {
		last := run.Last()
		if held := gibHours(last.Held, last.Seconds); held != nil && last.Succeeded() && run.Override == given.Override {
			addKnown(&saving, *held-orZero(gibHours(sizing.Requested(given.Size), last.Seconds)))
		}
	}
	return saving
}

// adviceInBrief is for a table's cell, where one size for several places would be wrong for most.
func (r Row) adviceInBrief() (text string, bytes *int64) {
	advised := slices.DeleteFunc(slices.Clone(r.Places), func(place Place) bool { return place.Line == "" })
	switch {
	case len(advised) > 0 && (len(r.Places) > 1 || r.Declare == nil):
		return "see note", nil
	case len(advised) == 0 && r.Declare != nil:
		return "no change", r.Declare
	case len(advised) == 0:
		return unknown, nil
	default:
		return r.Advised(), r.Declare
	}
}

func (r *Row) notes() (notes []string) {
	if done := r.Enforced; done.Rescued+done.NeededLearntLimit > 0 {
		notes = append(notes, "would fail without the plugin")
	}
	if r.UnderRequested {
		notes = append(notes, "uses more than it requests")
	}
	for _, place := range r.Places {
		if !place.isPlain || len(r.Places) > 1 {
			notes = append(notes, place.String())
		} else if place.Grounds != "" && !place.needsNoGrounds {
			notes = append(notes, "advice: "+place.Grounds)
		}
		if place.Leak != "" {
			notes = append(notes, place.Leak)
		}
	}
	latest := r.runs[len(r.runs)-1]
	if r.Limit == nil {
		notes = append(notes, "no size: "+latest.WhyUnknown())
	}
	if r.HighestPeak == nil && !slices.ContainsFunc(r.Places, func(place Place) bool { return place.Peak != nil }) {
		for _, run := range r.runs {
			if run.Last().Succeeded() {
				latest = run
			}
		}
		notes = append(notes, "no peak: "+latest.whyNoPeak())
	}
	if r.Limit != nil && (r.Held == nil || (r.HighestPeak != nil && r.Used == nil)) {
		notes = append(notes, "no run time: flyteadmin has none, as for the elements of a map with no policy")
	}
	return notes
}

func (p Place) String() string {
	name := strings.TrimSpace(p.Group + " " + p.Container)
	declared := p.Declared()
	if p.Replicas > 0 {
		declared = fmt.Sprintf("%dx%s", p.Replicas, declared)
	}
	words := strings.TrimSpace(name + " " + declared)
	if p.Group == "" {
		words += " " + p.Where
	}
	if p.Group != "" && p.Peak != nil {
		words += ", used " + sizing.Peak{Bytes: *p.Peak, Source: p.PeakSource}.String()
	}
	if p.Kills > 0 {
		words += ", " + count(p.Kills, "kill")
	}
	if p.hasParts && p.Line != "" {
		words += ": declare " + p.Line
	} else if p.Line != "" {
		words += ": declare " + p.Advised()
	}
	if p.Grounds != "" && !p.needsNoGrounds {
		words += " (" + p.Grounds + ")"
	}
	return words
}

// Declared gives one size, or the request and the limit.
func (s Sizes) Declared() string { return requestAndLimit(s.DeclaredRequest, s.Limit) }

// Advised does the same.
func (s Sizes) Advised() string { return requestAndLimit(s.DeclareRequest, s.Declare) }

func requestAndLimit(request, limit *int64) string {
	if ptr.Equal(request, limit) {
		return Size(limit)
	}
	return Size(request) + "/" + Size(limit)
}
