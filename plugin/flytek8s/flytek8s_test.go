package flytek8s_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/flytek8s"
)

func TestMultiplyQuantity(t *testing.T) {
	const saturated = "8796093022207Mi"
	for _, c := range []struct {
		memory string
		factor float32
		want   string
	}{
		{memory: "100Mi", factor: 1.2, want: "120Mi"},
		{memory: "1000Mi", factor: 1.1, want: "1100Mi"},
		{memory: "1Gi", factor: 1.2, want: "1229Mi"},
		{memory: "1.5Gi", factor: 2, want: "3Gi"},
		{memory: "1G", factor: 2, want: "1908Mi"},
		{memory: "100m", factor: 2, want: "1Mi"},
		{memory: "1Mi", factor: 1.0000001, want: "2Mi"},
		{memory: "7Ei", factor: 10, want: saturated},
		{memory: "1e30", factor: 2, want: saturated},
		{memory: "1Gi", factor: float32(math.Inf(1)), want: saturated},
		{memory: "1Gi", factor: float32(math.NaN()), want: "0"},
		{memory: "-1Gi", factor: 2, want: "0"},
	} {
		memory := resource.MustParse(c.memory)
		got := flytek8s.MultiplyQuantity(memory, c.factor)
		assert.Equal(t, c.want, got.String(), "%s × %v", c.memory, c.factor)
		assert.Equal(t, resource.MustParse(c.memory), memory, "the input was changed")
	}
}

func requirements(size plugin.Size) v1.ResourceRequirements {
	list := func(bytes int64) v1.ResourceList {
		values := v1.ResourceList{v1.ResourceCPU: resource.MustParse("1")}
		if bytes > 0 {
			values[v1.ResourceMemory] = *resource.NewQuantity(bytes, resource.BinarySI)
		}
		return values
	}
	return v1.ResourceRequirements{Requests: list(size.Request), Limits: list(size.Limit)}
}

// anyBytes is spread over every magnitude, and is often zero.
func anyBytes(random *rand.Rand) int64 {
	if random.IntN(5) == 0 {
		return 0
	}
	return random.Int64() >> random.IntN(63)
}

func TestMultiplyAlwaysGrowsToWholeMi(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		bytes, factor := anyBytes(random)/16+1, 1.0000001+9*random.Float32()
		got := sizing.MultiplyBytes(bytes, factor)
		require.Greater(t, got, bytes)
		require.Zero(t, got%idl.Mi)
		require.InDelta(t, float64(bytes)*float64(factor), float64(got), float64(idl.Mi)+float64(got)*1e-6)
	}
}

func TestApplyHoldsAnySizesToTheBounds(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 5000 {
		before := plugin.Size{Request: anyBytes(random), Limit: anyBytes(random)}
		if before.Limit > 0 {
			before.Request = min(before.Request, before.Limit)
		}
		ceiling := anyBytes(random)/2 + 1
		conf := plugin.OnOOMConf{
			Limit:              *resource.NewQuantity(ceiling, resource.BinarySI),
			Sizes:              map[plugin.ContainerID]plugin.Size{{}: {Request: anyBytes(random), Limit: anyBytes(random)}},
			AllowBelowDeclared: random.IntN(2) == 0,
		}
		declared := requirements(before)
		applied := flytek8s.ApplyToResources(conf, plugin.ContainerID{}, declared)
		after := plugin.SizeOf(applied)

		require.Equal(t, requirements(before), declared, "the input was changed")
		require.Equal(t, requirements(after), applied, "only memory may change")
		require.LessOrEqual(t, max(after.Request, after.Limit), max(ceiling, before.Bytes()))
		require.True(t, after.Limit == 0 || after.Request <= after.Limit, "%+v", after)
		require.True(t, conf.AllowBelowDeclared || (after.Request >= before.Request && after.Limit >= before.Limit))
		require.Equal(t, after, plugin.SizeOf(flytek8s.ApplyToResources(conf, plugin.ContainerID{}, applied)), "%+v from %+v",
			conf, before)
	}
}
