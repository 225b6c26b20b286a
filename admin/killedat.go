package admin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

func (r *Recovery) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(r.Warnings, warning) {
		r.Warnings = append(r.Warnings, warning)
	}
}

func (r *Recovery) addKills(annotations map[string]string, died []TaskRun) error {
	// An execution that was itself a recovery may have ended before some of these tasks ran.
	var err error
	if r.KilledAt, err = idl.ParseKilledAt(annotations[idl.KilledAtKey]); err != nil {
		r.KilledAt = idl.KilledAt{}
	}
	for _, run := range died {
		if run.lineage.UnderEager {
			r.warn("%s ran in %s, which an eager task launched, and nothing of this recovery reaches that; change the task's "+
				"own policy", run.Task, run.Execution)
			continue
		}
		if run.lineage.InChild {
			r.warn("Flyte starts the child execution %s afresh, so its tasks that succeeded run again; they get this policy "+
				"and these sizes", run.Execution)
		}
		for _, attempt := range run.Attempts {
			if attempt.Outcome == OutcomeOOM {
				r.addKill(run, attempt)
			}
			r.addDiskKill(run, attempt)
		}
	}
	encoded, err := r.encodeKills()
	if delete(annotations, idl.KilledAtKey); len(r.KilledAt) > 0 {
		annotations[idl.KilledAtKey] = encoded
	}
	return err
}

func (t TaskRun) killedAtNode() string {
	if t.Element != nil {
		return idl.ElementKey(*t.Element)
	}
	return t.specNode
}

func (r *Recovery) noRoom(run TaskRun, attempt Attempt) {
	if attempt.Number == run.Attempts[len(run.Attempts)-1].Number && !slices.Contains(r.NoRoom, run.Task) {
		r.NoRoom = append(r.NoRoom, run.Task)
	}
}

func (r *Recovery) addDiskKill(run TaskRun, attempt Attempt) {
	if attempt.Outcome == OutcomeOutOfDisk && len(attempt.Disk) == 0 {
		r.KilledAt.Add(run.registered, run.killedAtNode(), idl.DiskKey("", ""), "")
	}
	for _, container := range attempt.Disk {
		if container.Evidence == string(diagnose.DiskLimit) {
			r.KilledAt.Add(run.registered, run.killedAtNode(), idl.DiskKey(container.Group, container.Name), container.Limit)
		}
	}
	if attempt.atDiskCeiling {
		r.warn("%s ran out of disk at its ceiling; ask an operator to raise max-disk, or the platform's "+
			"ephemeral-storage limit", run.Task)
		r.noRoom(run, attempt)
	}
}

func (r *Recovery) addKill(run TaskRun, attempt Attempt) {
	node := run.killedAtNode()
	if len(attempt.Containers) == 0 {
		r.KilledAt.Add(run.registered, node, "", "")
	}
	for _, container := range attempt.Containers {
		// An eviction says nothing about the limit.
		if container.Evidence == "" || container.Evidence == string(diagnose.Eviction) {
			continue
		}
		size := container.Bytes()
		r.KilledAt.Add(run.registered, node, idl.ContainerKey(container.Group, container.Name), idl.FormatMemory(size))
		ceiling := r.ceilingFor(attempt, container)
		if ceiling.Source != "" && (r.Ceiling == "" || ceiling.Bytes < idl.MemoryBytes(r.Ceiling)) {
			r.Ceiling, r.CeilingSource = idl.FormatMemory(ceiling.Bytes), string(ceiling.Source)
		}
		if size < ceiling.Bytes {
			continue
		}
		remedy := ceiling.Remedy()
		if ceiling.Source == sizing.PolicyCeiling {
			remedy = "give a policy with a higher limit"
		}
		r.warn("%s was killed at %s, and the ceiling of %s leaves no room above that; %s", run.Task, idl.FormatMemory(size),
			idl.FormatMemory(ceiling.Bytes), remedy)
		r.noRoom(run, attempt)
	}
}

// ceilingFor takes the ceiling in the attempt's event, unless the recovery or flyteadmin's API gives a newer value for
// it.
func (r *Recovery) ceilingFor(attempt Attempt, container idl.ContainerReport) sizing.Ceiling {
	met := map[sizing.CeilingSource]int64{cmp.Or(attempt.ceiling.Source, sizing.PolicyCeiling): attempt.ceiling.Bytes}
	platform := cmp.Or(r.platformLimit, met[sizing.PlatformCeiling])
	if len(container.Parts) > 0 {
		platform = 0 // Flyte passes a job's own settings on as they are.
	}
	return sizing.LowestCeiling(cmp.Or(idl.MemoryBytes(r.policy.GetLimit()), met[sizing.PolicyCeiling]),
		met[sizing.OperatorCeiling], platform)
}

// withoutSwitchedOff notes and removes the runs that the recovery's policy does not reach.
func (r *Recovery) withoutSwitchedOff(died []TaskRun, byOwnPolicy map[string]bool) []TaskRun {
	return slices.DeleteFunc(died, func(run TaskRun) bool {
		last := run.Attempts[len(run.Attempts)-1]
		isOff := byOwnPolicy[run.Task] && last.Ceiling == "" || last.switchedOff
		staysOff := (isOff && !r.policy.GetEnabled()) || last.observed || (r.policy != nil && !idl.Enabled(r.policy))
		if staysOff && last.ranOut() && !slices.Contains(r.SwitchedOff, run.Task) {
			r.SwitchedOff = append(r.SwitchedOff, run.Task)
			r.warn("%s would run again at the size that killed it, since its policy is switched off or only observed; "+
				"declare more for it, or give a policy with enabled=true", run.Task)
		}
		return staysOff
	})
}

// encodeKills leaves out as many entries as it must to fit the annotation.
func (r *Recovery) encodeKills() (string, error) {
	for {
		encoded, err := json.Marshal(r.KilledAt)
		excess := len(encoded) - idl.MaxKilledAtBytes
		if err != nil || excess <= 0 {
			return string(encoded), err
		}
		r.warn("too many tasks died to list them all, so some start as declared and grow again")
		for task, nodes := range r.KilledAt {
			for node := range nodes {
				if excess > 0 {
					delete(nodes, node)
					excess -= len(node) + len(`"":{"":"1Gi"},`)
				}
			}
			if len(nodes) == 0 {
				delete(r.KilledAt, task)
			}
		}
	}
}
