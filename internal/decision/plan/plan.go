// Package plan decides when an attempt starts, with how much memory, and how much of Flyte's patience
// it gets. It does no I/O and reads no clock.
package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/flytek8s"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// Launch is an attempt that is about to start.
type Launch struct {
	facts.Attempt
	Declared facts.Sizes
	// Recovered holds the sizes that were killed in the execution that this one recovers, as quantities
	// keyed by idl.ContainerKey.
	Recovered map[string]string
	// History is nil unless the task learns.
	History *facts.History

	// What AfterRefusal has found out about the cluster.
	learntRefused bool
	admitted      facts.Sizes
	notes         []string
}

// Plan is how an attempt starts.
type Plan struct {
	facts.Launched
	// Conf makes the sizes out of the declared ones.
	Conf plugin.OnOOMConf
	// WantsLogTail asks for the end of a failed container's log, as evidence.
	WantsLogTail bool
	// Notes tell the user what did not go as the policy says.
	Notes []string
}

// Grounds says what learning goes by. It is empty unless the task learns.
func (l Launch) Grounds() string {
	if l.History == nil {
		return ""
	}
	return l.Learner(l.Declared[facts.Primary].Limit, *l.History).Grounds(l.History.Input.String())
}

// AsDeclared is the configuration of a first attempt that nothing is known about.
func AsDeclared(attempt facts.Attempt) plugin.OnOOMConf {
	return plugin.OnOOMConf{
		Factor:     idl.Factor(attempt.Policy),
		Limit:      *resource.NewQuantity(attempt.Ceiling.Bytes, resource.BinarySI),
		Exceptions: slices.Clone(attempt.Policy.GetExceptions().GetNames()),
	}
}

// Start takes each container's size from the record, else from the recovered execution or the history.
func Start(l Launch) Plan {
	plan := Plan{Conf: AsDeclared(l.Attempt), WantsLogTail: idl.Enabled(l.Policy), Notes: slices.Concat(l.notes, l.budgetNotes())}
	plan.OOMs, plan.Conf.OOMCount = l.Record.OOMs, l.Record.OOMs
	if l.History != nil {
		plan.Declared = l.Declared[facts.Primary]
	}

	wanted := l.recovered()
	for _, known := range []facts.Sizes{l.Record.Sizes, l.Record.Carried, l.admitted} {
		for id, size := range known {
			wanted = wanted.With(id, plugin.Size{Request: min(size.Request, l.Ceiling.Bytes), Limit: min(size.Limit, l.Ceiling.Bytes)})
		}
	}
	try := l.freeTry(wanted)
	if try.note != "" {
		plan.Notes = append(plan.Notes, try.note)
	}
	if try.learnt {
		wanted = wanted.With(facts.Primary, try.size)
	}
	plan.Conf.Sizes, plan.Conf.AllowBelowDeclared, plan.Sizes = wanted, try.belowDeclared, l.Declared
	for id := range wanted {
		if declared, exists := l.Declared[id]; exists {
			plan.Sizes = plan.Sizes.With(id, applied(plan.Conf, id, declared))
		}
	}

	switch recorded := len(l.Record.Sizes) > 0; {
	case maps.Equal(plan.Sizes, l.Declared):
		plan.Origin = facts.Declared
	case try.learnt:
		plan.Origin, plan.Runs = facts.Learnt, l.History.Runs
	case (recorded && l.Record.Guessed) || len(l.Record.Carried) > 0:
		plan.Origin = facts.Guessed
	case recorded:
		plan.Origin = facts.Grown
	default:
		plan.Origin = facts.Recovered
	}
	if plan.Resizable = l.Policy.GetResize() && idl.Enabled(l.Policy); plan.Resizable && l.History != nil {
		// A start below the learnt one is expected to fall short, and then needs the resize most.
		if learner := l.Learner(l.Declared[facts.Primary].Limit, *l.History); plan.Sizes[facts.Primary].Limit >= learner.Start() {
			plan.ExpectedPeak = learner.ExpectedPeak()
		}
	}
	if plan.Resized() || plan.Resizable {
		plan.Declared.Request = cmp.Or(l.Declared[facts.Primary].Request, l.Declared[facts.Primary].Limit)
	}
	return plan
}

// freeTry is learning's say in an attempt.
type freeTry struct {
	learnt        bool
	size          plugin.Size
	belowDeclared bool
	note          string
}

// freeTry lets learning choose the primary container's size, if the plugin can pay for a failure.
func (l Launch) freeTry(known facts.Sizes) freeTry {
	continues := l.Record.TryAgain && slices.Contains(l.Record.Paid.FreeTries, l.Number-1)
	if l.History == nil || l.learntRefused || (!l.Record.Empty() && !continues) {
		return freeTry{}
	}
	declared := l.Declared[facts.Primary]
	hasRoom := l.FreeTries(declared, len(l.Declared)) > 0
	// After a failure, the declared size is the floor.
	mayGoBelow := l.Fits() && l.Number == 0
	if _, isKnown := known[facts.Primary]; isKnown {
		return freeTry{}
	}

	start := l.Learner(declared.Limit, *l.History).Start()
	if start > l.Ceiling.Bytes {
		start = max(l.Ceiling.Bytes, declared.Limit)
	}
	skipped := "the task starts as declared and not with the learnt " + idl.FormatMemory(start) + ", since "
	switch below := start < declared.Limit; {
	case start == declared.Limit || (below && !mayGoBelow):
		return freeTry{}
	case !hasRoom:
		return freeTry{note: skipped + l.whyNoRoom()}
	case below && !l.MayRunAgain():
		return freeTry{note: skipped + "it may not run twice; set retries, on the task or in its OOM policy"}
	default:
		return freeTry{learnt: true, size: sizing.Resize(declared, start), belowDeclared: below}
	}
}

func (l Launch) whyNoRoom() string {
	if l.Terms.Spare == 0 {
		return "this version or configuration of Flyte allows no extra attempt"
	}
	return fmt.Sprintf("Flyte's attempt counter for this map element has room for only %d more than the task's own retries", l.Terms.Spare)
}

func (l Launch) budgetNotes() []string {
	budget := int(l.Policy.GetRetries())
	if budget <= l.Terms.Spare || !idl.Enabled(l.Policy) {
		return nil
	}
	return []string{fmt.Sprintf("only %d of the policy's retries=%d can be used, since %s", l.Terms.Spare, budget, l.whyNoRoom())}
}

// killedBefore returns the size in bytes that killed each container in the execution being recovered.
func (l Launch) killedBefore() (killed facts.Sizes) {
	for id, declared := range l.Declared {
		if at, wasKilled := l.Recovered[idl.ContainerKey(id.Group, id.Name)]; wasKilled && declared.Bytes() > 0 {
			killed = killed.With(id, plugin.Size{Limit: cmp.Or(idl.MemoryBytes(at), declared.Bytes())})
		}
	}
	return killed
}

// recovered starts those containers above the size that killed them.
func (l Launch) recovered() (sizes facts.Sizes) {
	for id, killed := range l.killedBefore() {
		next := min(flytek8s.MultiplyBytes(killed.Bytes(), idl.Factor(l.Policy)), l.Ceiling.Bytes)
		sizes = sizes.With(id, sizing.Resize(l.Declared[id], max(next, l.Declared[id].Bytes())))
	}
	return sizes
}

func applied(conf plugin.OnOOMConf, id plugin.ContainerID, declared plugin.Size) plugin.Size {
	list := func(bytes int64) v1.ResourceList {
		return v1.ResourceList{v1.ResourceMemory: *resource.NewQuantity(bytes, resource.BinarySI)}
	}
	return plugin.SizeOf(flytek8s.ApplyToResources(conf, id, v1.ResourceRequirements{Requests: list(declared.Request), Limits: list(declared.Limit)}))
}
