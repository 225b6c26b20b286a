// Package plan decides when an attempt starts, and with how much memory. It does no I/O and reads no clock.
package plan

import (
	"maps"
	"slices"
	"time"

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
	// Refused means that the cluster has just refused the learnt size.
	Refused bool
}

// Plan is how an attempt starts.
type Plan struct {
	facts.Launched
	// Conf makes the sizes out of the declared ones.
	Conf plugin.OnOOMConf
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
func Start(launch Launch) Plan {
	plan := Plan{Conf: AsDeclared(launch.Attempt)}
	plan.OOMs, plan.Conf.OOMCount = launch.Record.OOMs, launch.Record.OOMs
	plan.Conf.AllowBelowDeclared = launch.mayStartBelowDeclared()

	wanted := launch.recovered()
	for id, size := range launch.Record.Sizes {
		if !plan.Conf.AllowBelowDeclared {
			// Otherwise a size may be on its way back to a declared one above the ceiling.
			size = plugin.Size{Request: min(size.Request, launch.Ceiling.Bytes), Limit: min(size.Limit, launch.Ceiling.Bytes)}
		}
		wanted = wanted.With(id, size)
	}
	learnt, isLearnt := launch.learnt(wanted)
	if isLearnt {
		wanted = wanted.With(facts.Primary, learnt)
	}
	if launch.History != nil {
		plan.Declared = launch.Declared[facts.Primary].Limit
	}
	plan.Conf.Sizes, plan.Sizes = wanted, launch.Declared
	for id, size := range launch.Declared {
		if _, found := wanted[id]; found {
			plan.Sizes = plan.Sizes.With(id, applied(plan.Conf, id, size))
		}
	}

	switch recorded := len(launch.Record.Sizes) > 0; {
	case maps.Equal(plan.Sizes, launch.Declared):
		plan.Origin = facts.Declared
	case recorded && launch.Record.Guessed:
		plan.Origin = facts.Guessed
	case recorded:
		plan.Origin = facts.Grown
	case isLearnt:
		plan.Origin, plan.Runs = facts.Learnt, launch.History.Runs
	default:
		plan.Origin = facts.Recovered
	}
	return plan
}

// mayStartBelowDeclared holds for a first attempt and for the OOM retries that follow it, as long as
// a retry is to spare. After any other failure, a timeout included, the declared size is the floor.
func (l Launch) mayStartBelowDeclared() bool {
	onlyOOMs := l.Record.OOMs == l.Number && l.Record.LastAttempt+1 == l.Number && len(l.Record.Sizes) > 0
	return l.Fits() && l.History != nil && l.Retries.Own > 0 && (l.Number == 0 || onlyOOMs)
}

// recovered starts containers above the size that killed them in the execution being recovered.
func (l Launch) recovered() (sizes facts.Sizes) {
	for id, declared := range l.Declared {
		at, wasKilled := l.Recovered[idl.ContainerKey(id.Group, id.Name)]
		if !wasKilled || declared.Bytes() == 0 {
			continue
		}
		bytes := idl.MemoryBytes(at)
		if bytes == 0 {
			bytes = declared.Bytes()
		}
		next := min(flytek8s.MultiplyBytes(bytes, idl.Factor(l.Policy)), l.Ceiling.Bytes)
		sizes = sizes.With(id, sizing.Resize(declared, max(next, declared.Bytes())))
	}
	return sizes
}

// learnt sizes the primary container from its history, unless something better is known.
func (l Launch) learnt(known facts.Sizes) (plugin.Size, bool) {
	if _, recorded := l.Record.Sizes[facts.Primary]; l.History == nil || recorded || l.Refused {
		return plugin.Size{}, false
	}
	declared := l.Declared[facts.Primary]
	start := min(l.Learner(declared.Limit, *l.History).Start(), max(l.Ceiling.Bytes, declared.Limit))
	return sizing.Resize(declared, start), start != declared.Limit && start > known[facts.Primary].Bytes()
}

// Delay returns the policy's wait after the last OOM, and how much of it is left.
func Delay(attempt facts.Attempt) (delay, left time.Duration) {
	record := attempt.Record
	if record.KilledAt.IsZero() || record.LastAttempt+1 != attempt.Number {
		return 0, 0
	}
	delay = sizing.Delay(attempt.Policy, record.OOMs)
	waited := attempt.Now.Sub(record.KilledAt)
	if waited < -time.Minute {
		return delay, 0 // No clock is that far off: the record was edited.
	}
	return delay, max(delay-max(waited, 0), 0)
}

func applied(conf plugin.OnOOMConf, id plugin.ContainerID, declared plugin.Size) plugin.Size {
	list := func(bytes int64) v1.ResourceList {
		return v1.ResourceList{v1.ResourceMemory: *resource.NewQuantity(bytes, resource.BinarySI)}
	}
	return plugin.SizeOf(flytek8s.ApplyToResources(conf, id, v1.ResourceRequirements{Requests: list(declared.Request), Limits: list(declared.Limit)}))
}
