package report

import (
	"cmp"
	"errors"
	"hash/maphash"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/internal/usage"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// Fault is a problem of the plugin itself.
type Fault string

// The faults.
const (
	Panic            Fault = "panic"
	UnsupportedFlyte Fault = "unsupported-flyte"
	UnreadableRecord Fault = "unreadable-record"
	MetadataStore    Fault = "metadata-store"
	Prometheus       Fault = "prometheus"
	NoSeries         Fault = "no-series"
)

// FaultOfPrometheus tells a server that does not know our pods from one that does not answer.
func FaultOfPrometheus(err error) Fault {
	if errors.Is(err, usage.ErrNoSeries) {
		return NoSeries
	}
	return Prometheus
}

// ResizeResult is what came of a wish to change a pod in place.
type ResizeResult string

// The results.
const (
	ResizeAsked    ResizeResult = "asked"
	ResizeHindered ResizeResult = "hindered"
	ResizeLowered  ResizeResult = "lowered"
)

// The causes of an attempt's loss to learning.
const lostToEviction, lostOtherwise = "eviction", "failure"

// The names are fixed, since some servers refuse a pattern for a name. No label grows with the number of tasks or runs.
var (
	ooms    = counter("ooms_total", "Attempts that ran out of memory or disk.", "resource", "evidence")
	growths = counter("growths_total", "Retries that were given more.", "resource")
	stops   = counter("stops_total", "Runs that needed more and could not grow.", "resource", "ceiling")
	rescued = counter("rescued_total", "Runs that succeeded after they had grown.", "resource")
	lost    = counter("lost_to_learning_total", "Attempts that failed under a lowered request or limit.", "cause")
	spared  = counter("needed_learnt_limit_total",
		"Runs that succeeded at a learnt limit, and used more than the declared one.")
	bytesAdded = counter("added_bytes_total", "Bytes added to retries, for one pod of each group.", "resource")
	held       = counter("held_byte_seconds_total",
		"The primary container's memory request times its run time, over all attempts.")
	declared = counter("declared_byte_seconds_total",
		"The same with the declared request, and without the attempts that learning added.")
	resizes = counter("resizes_total",
		"Resizes in place that were asked for, the obstacles that they met, and requests that were lowered.", "result")
	faults = newCounterVec("faults_total", "Problems of the plugin itself; see propeller's log.", "kind")
)

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return newCounterVec(name, help, append([]string{"mode", "instance_class", "project", "domain"}, labels...)...)
}

func newCounterVec(name, help string, labels ...string) *prometheus.CounterVec {
	return promauto.NewCounterVec(prometheus.CounterOpts{Namespace: "flyte_oom", Name: name, Help: help},
		append([]string{"plugin"}, labels...))
}

// Metrics counts for one plugin.
type Metrics struct {
	plugin string
	// counted holds the hashes of recent attempts, since a round is repeated when its status write fails.
	counted *lru.Cache[uint64, struct{}]
	seed    maphash.Seed
	// started has the labels whose counters exist.
	started sync.Map
}

// NewMetrics puts the plugin's faults at zero.
func NewMetrics(plugin string) *Metrics {
	counted, _ := lru.New[uint64, struct{}](16384) // It fails only for a size below one.
	m := &Metrics{plugin: plugin, counted: counted, seed: maphash.MakeSeed()}
	for _, fault := range []Fault{Panic, UnsupportedFlyte, UnreadableRecord, MetadataStore, Prometheus, NoSeries} {
		faults.WithLabelValues(m.plugin, string(fault))
	}
	return m
}

// Start puts the counters of a task's project and domain at zero. One that first appears as 1 shows no increase.
func (m *Metrics) Start(r Summary) {
	if _, started := m.started.LoadOrStore([5]string(m.labels(r)), true); started {
		return
	}
	for resource, evidence := range map[sizing.Resource]diagnose.Evidence{
		sizing.Memory: diagnose.OOMKilled, sizing.Disk: diagnose.DiskLimit,
	} {
		name := string(resource.Name())
		growths.WithLabelValues(m.labels(r, name)...)
		rescued.WithLabelValues(m.labels(r, name)...)
		ooms.WithLabelValues(m.labels(r, name, string(evidence))...)
		for _, by := range engine.Stops {
			stops.WithLabelValues(m.labels(r, name, by)...)
		}
	}
	spared.WithLabelValues(m.labels(r)...)
	lost.WithLabelValues(m.labels(r, lostToEviction)...)
	lost.WithLabelValues(m.labels(r, lostOtherwise)...)
	for _, result := range []ResizeResult{ResizeAsked, ResizeHindered, ResizeLowered} {
		resizes.WithLabelValues(m.labels(r, string(result))...)
	}
}

// Fault counts one.
func (m *Metrics) Fault(fault Fault) { faults.WithLabelValues(m.plugin, string(fault)).Inc() }

// Resizes returns the counter of one result.
func (m *Metrics) Resizes(r Summary, result ResizeResult) prometheus.Counter {
	return resizes.WithLabelValues(m.labels(r, string(result))...)
}

func (m *Metrics) labels(r Summary, more ...string) []string {
	return append([]string{m.plugin, string(r.Mode), r.instanceClass(), r.Scope.Project, r.Scope.Domain}, more...)
}

// Count counts an attempt that has ended, once however often the round is repeated.
func (m *Metrics) Count(r Summary) {
	first := func(what string) bool {
		seen, _ := m.counted.ContainsOrAdd(maphash.String(m.seed, what), struct{}{})
		return !seen
	}
	add := func(counter *prometheus.CounterVec, amount float64, labels ...string) {
		counter.WithLabelValues(m.labels(r, labels...)...).Add(amount)
	}
	// An exception is judged after its pod's end has been counted, so the two are counted apart.
	if seconds := r.secondsRun(); seconds > 0 && first("memory of "+r.AttemptID()) {
		mark := workload.StampOn(r.Workload.Primary())
		request := cmp.Or(r.MeanRequests.Memory, sizing.Requested(sizing.SizeOf(r.Workload.Primary().Resources)))
		add(held, float64(request)*seconds)
		if !r.Free {
			add(declared, float64(cmp.Or(mark.Declared.Request, request))*seconds)
		}
	}
	outcome := r.Outcome
	outgrew := r.neededLearntLimit()
	counts := len(outcome.Kills) > 0 || outcome.StoppedBy != "" || len(outcome.Rescued) > 0 || r.LostToLearning || outgrew
	switch {
	case !counts || !first(r.AttemptID()):
		return
	case outgrew:
		add(spared, 1)
	case r.LostToLearning && r.Launched.Variant == workload.LowerRequest:
		add(lost, 1, lostToEviction)
	case r.LostToLearning:
		add(lost, 1, lostOtherwise)
	}
	lacked := string(outcome.Resource.Name())
	if kills := diagnose.KillsOf(outcome.Resource, outcome.Kills); len(kills) > 0 {
		add(ooms, 1, lacked, string(kills[0].Evidence))
	}
	for _, resource := range outcome.Rescued {
		add(rescued, 1, string(resource.Name()))
	}
	switch {
	case outcome.StoppedBy != "":
		// Flyte's retries may meet the same stop again.
		if first(r.Node.RunID()) {
			add(stops, 1, lacked, outcome.StoppedBy)
		}
	case len(outcome.Growths) > 0:
		add(growths, 1, lacked)
		for _, growth := range outcome.Growths {
			added := max(growth.Next.Limit-growth.Size.Limit, growth.Next.Request-growth.Size.Request, 0)
			add(bytesAdded, float64(added), string(growth.ID.Resource.Name()))
		}
	}
}
