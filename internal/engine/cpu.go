package engine

import (
	"hash/crc32"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

// LearnsCPU reports whether the policy has learn-cpu=true and learn=request.
func LearnsCPU(policy *idl.Policy) bool { return policy.GetLearnCpu() && LearnsRequest(policy) }

// KeepsCPU picks one run in ten by its name, so that a repeated round picks the same.
func KeepsCPU(name string) bool { return crc32.ChecksumIEEE([]byte(name))%10 == 1 }

// withLearntCPU lowers the CPU request of a first attempt. That can only slow the task down, so it excuses no failure.
func (s Start) withLearntCPU(plan Plan) Plan {
	size := plan.Sizes[sizing.Primary]
	history, learns := s.Histories[sizing.Primary]
	switch {
	case !LearnsCPU(s.Policy) || !learns || s.DeclaredCPU == 0 || s.Floor.Fixed != "":
	case !s.mayStartAsLearnt() || s.Attempt > 0:
	case s.Limits.Timeout > 0 || s.Limits.Deadline > 0 || s.PodHasDeadline:
		plan.Notes = append(plan.Notes, "the CPU request is not learnt, since the task has a timeout")
	case history.CPURequest(s.DeclaredCPU).Runs > 0 && KeepsCPU(s.Name):
		plan.Notes = append(plan.Notes, "one run in ten keeps its declared CPU, to show whether the task needs more")
	case sizing.Requested(size) < size.Limit: // A Guaranteed pod would lose its class.
		plan.DeclaredCPU = s.DeclaredCPU
		if learnt := history.CPURequest(s.DeclaredCPU); learnt.Runs > 0 {
			plan.CPU = min(max(learnt.Millicores, s.LeastCPU), s.DeclaredCPU)
		}
	}
	return plan
}
