package learn

import "slices"

// leastCPU is the lowest learnt request, in millicores.
const leastCPU = 100

// CPU is a successful attempt's, in millicores. Zero is not known.
type CPU struct {
	// Used is the mean over its run time. Releases before 0.4.0 wrote Wanted if a crowded node may have held it back.
	Used      int32 `json:"used,omitempty"`
	Wanted    int32 `json:"wanted,omitempty"`
	Requested int32 `json:"requested,omitempty"`
	Declared  int32 `json:"declared,omitempty"`
}

// CPURequest is what a task should ask for, in millicores. It is zero until a run with the declared CPU has a use.
type CPURequest struct {
	Millicores, Typical int64
	Runs                int
}

// CPURequest follows what the task typically uses, and never passes the declared request. A crowded node gives a pod
// only what it requests, so a run under a lowered request can raise the figure, and never lower it.
func (h History) CPURequest(declared int64) CPURequest {
	used := func(o Observation) int64 { return int64(max(o.CPU.Used, o.CPU.Wanted)) }
	runs := slices.DeleteFunc(slices.Clone(h.Observations), func(o Observation) bool { return o.CPU.Used <= 0 })
	unhindered := slices.DeleteFunc(slices.Clone(runs),
		func(o Observation) bool { return o.CPU.Requested < o.CPU.Declared })
	if len(unhindered) == 0 {
		return CPURequest{}
	}
	typical := max(typicalOf(unhindered, used), typicalOf(runs, used))
	request := estimate(typical, withDoubt(len(runs)), atLeast(leastCPU), atMost(declared),
		nearDeclared(declared, len(runs)))
	return CPURequest{Millicores: request, Typical: typical, Runs: len(runs)}
}
