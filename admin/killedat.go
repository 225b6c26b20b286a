package admin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/memory"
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
		}
	}
	encoded, err := r.encodeKills()
	if delete(annotations, idl.KilledAtKey); len(r.KilledAt) > 0 {
		annotations[idl.KilledAtKey] = encoded
	}
	return err
}

func (r *Recovery) addKill(run TaskRun, attempt Attempt) {
	node := run.specNode
	if run.Element != nil {
		node = idl.ElementKey(*run.Element)
	}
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
		ceiling, remedy := r.ceilingFor(attempt)
		if ceiling == 0 || size < ceiling {
			continue
		}
		r.warn("%s was killed at %s, and the ceiling of %s leaves no room above that; %s", run.Task, idl.FormatMemory(size),
			idl.FormatMemory(ceiling), remedy)
		if attempt.Number == run.Attempts[len(run.Attempts)-1].Number && !slices.Contains(r.NoRoom, run.Task) {
			r.NoRoom = append(r.NoRoom, run.Task)
		}
	}
}

// ceilingFor assumes that a ceiling which flyteadmin's API does not show is still what the attempt met.
func (r *Recovery) ceilingFor(attempt Attempt) (bytes int64, remedy string) {
	met := attempt.ceiling
	if met.Source == memory.OperatorCeiling || (met.Source == memory.PlatformCeiling && r.PlatformLimit == "") {
		return met.Bytes, met.Remedy()
	}
	if r.CeilingSource == string(memory.PlatformCeiling) {
		return idl.MemoryBytes(r.Ceiling), memory.Ceiling{Source: memory.PlatformCeiling}.Remedy()
	}
	return cmp.Or(idl.MemoryBytes(r.Ceiling), met.Bytes), "give a policy with a higher limit"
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
