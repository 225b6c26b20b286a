package memory

import (
	"math"

	"github.com/flyte-oom/flyte-oom/idl"
)

// CeilingSource says whose setting a ceiling is.
type CeilingSource string

// The three ceilings.
const (
	PolicyCeiling   CeilingSource = "policy"
	OperatorCeiling CeilingSource = "operator"
	PlatformCeiling CeilingSource = "platform"
)

// Ceiling is the most memory that one container may grow to.
type Ceiling struct {
	Bytes int64
	// Source is empty if nothing sets a ceiling.
	Source CeilingSource
	// Layer says who set a PolicyCeiling, such as "the execution". It may be empty.
	Layer string
}

// LowestCeiling picks the ceiling that applies; zero means none. In a tie it names the one that is
// hardest to raise, since raising the other would not help.
func LowestCeiling(policy, operator, platform int64) Ceiling {
	lowest := Ceiling{Bytes: math.MaxInt64}
	for _, c := range []Ceiling{{policy, PolicyCeiling, ""}, {operator, OperatorCeiling, ""},
		{platform, PlatformCeiling, ""}} {
		if c.Bytes > 0 && c.Bytes <= lowest.Bytes {
			lowest = c
		}
	}
	return lowest
}

// String names the ceiling and its size.
func (c Ceiling) String() string {
	size := idl.FormatMemory(c.Bytes)
	switch c.Source {
	case PolicyCeiling:
		return "the policy's limit of " + size
	case OperatorCeiling:
		return "the operator's max-memory of " + size
	case PlatformCeiling:
		return "the platform's memory limit of " + size
	default:
		return "the largest size that Kubernetes can hold"
	}
}

// Remedy names the setting that raises the ceiling.
func (c Ceiling) Remedy() string {
	switch c.Source {
	case PolicyCeiling:
		if c.Layer != "" {
			return "raise limit in the OOM policy of " + c.Layer
		}
		return "raise limit in the OOM policy"
	case OperatorCeiling:
		return "ask an operator to raise plugins.oom.max-memory in propeller's config"
	case PlatformCeiling:
		return "ask an operator to raise task_resources.limits.memory in flyteadmin's config, or the project's task " +
			"resource attributes"
	default:
		return "use less memory"
	}
}
