package learn

import (
	"math"
	"slices"
)

// CPU is a successful attempt's, in millicores. Zero is not known.
type CPU struct {
	// Used is the mean over its run time.
	Used int32 `json:"used,omitempty"`
	// Wanted is set if it may have used more on a node that was not crowded.
	Wanted    int32 `json:"wanted,omitempty"`
	Requested int32 `json:"requested,omitempty"`
	Declared  int32 `json:"declared,omitempty"`
}

// CPURequest is what a task should ask for, in millicores. It is zero if no run's use is known.
type CPURequest struct {
	Millicores, Typical int64
	Runs                int
}

// CPURequest follows what the task typically uses, and never passes the declared request.
func (h History) CPURequest(declared int64) CPURequest {
	runs := h.withCPU()
	if len(runs) == 0 {
		return CPURequest{}
	}
	typical := typicalOf(runs, Observation.wantedCPU)
	return CPURequest{
		Millicores: min(cpuEstimator.request(typical, declared, len(runs)), declared), Typical: typical, Runs: len(runs),
	}
}

// WithWanted keeps a lower request from lowering itself further. A crowded node gives a pod only what it requests, so
// the same work takes longer, and its mean use falls. So a slow run under a lowered request counts as if it had spent
// its CPU time in the usual run time, up to the typical use.
func (h History) WithWanted(cpu CPU, seconds float64) CPU {
	runs := h.withCPU()
	if cpu.Requested >= cpu.Declared || len(runs) == 0 {
		return cpu
	}
	usualMs := typicalOf(runs, func(o Observation) int64 {
		return int64(min(1000*o.Seconds, 1e15) * float64(o.CPU.Used) / float64(o.wantedCPU()))
	})
	wanted := math.Round(float64(cpu.Used) * 1000 * seconds / float64(max(usualMs, 1)))
	if wanted = min(wanted, float64(typicalOf(runs, Observation.wantedCPU))); wanted > float64(cpu.Used) {
		cpu.Wanted = int32(wanted)
	}
	return cpu
}

func (h History) withCPU() []Observation {
	return slices.DeleteFunc(slices.Clone(h.Observations), func(o Observation) bool { return o.CPU.Used <= 0 })
}

func (o Observation) wantedCPU() int64 { return int64(max(o.CPU.Used, o.CPU.Wanted)) }
