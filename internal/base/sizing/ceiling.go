package sizing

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

// Ceiling is the most that one container may grow to.
type Ceiling struct {
	Bytes int64
	// Source is empty if nothing sets a ceiling.
	Source CeilingSource
	// Layer says who set a PolicyCeiling, such as "the execution". It may be empty.
	Layer    string
	Resource Resource
}

// Ceilings has the ceiling of each resource.
type Ceilings struct{ Memory, Disk Ceiling }

// Of returns one of them.
func (c Ceilings) Of(resource Resource) Ceiling {
	if resource == Disk {
		return c.Disk
	}
	return c.Memory
}

// DiskCeiling is LowestCeiling for disk, to which a policy's limit does not apply.
func DiskCeiling(operator, platform int64) Ceiling {
	ceiling := LowestCeiling(0, operator, platform)
	ceiling.Resource = Disk
	return ceiling
}

// LowestCeiling picks the ceiling that applies; zero means none. In a tie it names the one that is
// hardest to raise, since raising the other would not help.
func LowestCeiling(policy, operator, platform int64) Ceiling {
	lowest := Ceiling{Bytes: math.MaxInt64}
	for _, c := range []Ceiling{
		{Bytes: policy, Source: PolicyCeiling},
		{Bytes: operator, Source: OperatorCeiling},
		{Bytes: platform, Source: PlatformCeiling},
	} {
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
		return "the operator's max-" + c.Resource.Word() + " of " + size
	case PlatformCeiling:
		return "the platform's " + string(c.Resource.Name()) + " limit of " + size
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
		return "ask an operator to raise plugins.oom.max-" + c.Resource.Word() + " in propeller's config"
	case PlatformCeiling:
		key := "memory"
		if c.Resource == Disk {
			key = "ephemeralStorage"
		}
		return "ask an operator to raise task_resources.limits." + key + " in flyteadmin's config, or the project's " +
			"task resource attributes"
	default:
		return "use less " + c.Resource.Word()
	}
}
