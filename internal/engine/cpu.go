package engine

import (
	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

// LearnsCPU reports whether the policy has learn-cpu=true and learn=request.
func LearnsCPU(policy *idl.Policy) bool { return policy.GetLearnCpu() && LearnsRequest(policy) }

// withLearntCPU lowers the CPU request of a first attempt. That can only slow the task down, so it excuses no failure.
func (s Start) withLearntCPU(plan Plan) Plan {
	size := plan.Sizes[sizing.Primary]
	switch {
	case !LearnsCPU(s.Policy) || !s.mayStartAsLearnt() || s.Attempt > 0 || s.Floor.Fixed != "" || s.DeclaredCPU == 0:
	case s.Limits.Timeout > 0 || s.Limits.Deadline > 0:
		plan.Notes = append(plan.Notes, "the CPU request is not learnt, since the task has a timeout")
	case sizing.Requested(size) < size.Limit: // A Guaranteed pod would lose its class.
		plan.DeclaredCPU = s.DeclaredCPU
		if learnt := s.History.CPURequest(s.DeclaredCPU); learnt.Runs > 0 {
			plan.CPU = min(max(learnt.Millicores, s.LeastCPU), s.DeclaredCPU)
		}
	}
	return plan
}
