package sizing

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

const gi = 1 << 30

func failure(kills ...diagnose.Kill) Failure {
	return Failure{Diagnosis: diagnose.Diagnosis{Kills: kills}, Factor: 2, Ceiling: LowestCeiling(4*gi, 0, 0)}
}

func TestGrowthAlwaysRisesAndNeverPassesTheCeiling(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	anyBytes := func() int64 { return random.Int64()>>(1+random.IntN(62)) + 1 }
	for range 5000 {
		size := plugin.Size{Limit: anyBytes()}
		size.Request = random.Int64N(size.Limit) + 1
		if random.IntN(4) == 0 {
			size.Limit = 0
		}
		kill := diagnose.Kill{Size: size, Evidence: diagnose.OOMKilled}
		if random.IntN(3) == 0 {
			kill.Evidence, kill.Usage = diagnose.Eviction, anyBytes()
		}
		f := failure(kill)
		f.Factor, f.Ceiling = 1.0000001+9*random.Float32(), LowestCeiling(anyBytes(), anyBytes(), 0)

		decision := Decide(f)
		if size.Bytes() >= f.Ceiling.Bytes {
			require.Empty(t, decision.Growths)
			require.Equal(t, kill.Conclusive(), decision.Action == Stop)
			continue
		}
		require.Equal(t, Grow, decision.Action)
		next := decision.Growths[0].Next
		require.Greater(t, next.Request, size.Request)
		require.True(t, kill.Evidence == diagnose.Eviction || next.Bytes() > size.Bytes())
		require.GreaterOrEqual(t, next.Limit, size.Limit)
		require.Equal(t, size.Limit == 0, next.Limit == 0)
		require.LessOrEqual(t, next.Request, next.Bytes())
		require.LessOrEqual(t, next.Bytes(), f.Ceiling.Bytes)
	}
}

func TestDecisionsAndTheirReasons(t *testing.T) {
	kill := func(evidence diagnose.Evidence, name string, bytes int64) diagnose.Kill {
		return diagnose.Kill{ID: plugin.ContainerID{Name: name}, Evidence: evidence, Size: plugin.Size{Request: bytes, Limit: bytes}, Usage: 3 * gi}
	}
	lastTry := func(f Failure) Failure {
		f.LastTry, f.Tried = true, []string{"512Mi"}
		return f
	}
	for _, c := range []struct {
		failure Failure
		action  Action
		reason  string
	}{
		{failure(kill(diagnose.OOMKilled, "", gi)), Grow, "OOMKilled at 1Gi; retrying with 2Gi"},
		{failure(kill(diagnose.OOMKilled, "", 4*gi), kill(diagnose.OOMKilled, "cache", gi)), Grow, "container cache: OOMKilled at 1Gi; retrying with 2Gi"},
		{failure(kill(diagnose.Eviction, "", gi)), Grow, "Evicted for using 3Gi with a request of 1Gi; retrying with a request of 3Gi"},
		{failure(kill(diagnose.OOMKilled, "", 0)), Keep, "no memory request or limit to grow"},
		{failure(kill(diagnose.Sigkill, "", 4*gi)), Keep, "leaves no room, so Flyte handles it"},
		{failure(kill(diagnose.StartKill, "", 5*gi)), Stop, "(tried 5Gi). To go further, raise limit"},
		{failure(diagnose.Kill{Evidence: diagnose.OOMKilled, Size: plugin.Size{Request: 100 << 20}}), Grow, "OOMKilled at 100Mi; retrying with 1Gi"},
		{failure(kill(diagnose.StartKill, "", 512)), Grow, "at 512 bytes (check the unit"},
		{
			failure(diagnose.Kill{Evidence: diagnose.Exception, Size: plugin.Size{Limit: gi}, Allocation: 17 << 49}), Stop,
			"one allocation of 8.5Pi is more than the policy's limit of 4Gi. That looks like a bug",
		},
		{lastTry(failure(kill(diagnose.Sigkill, "", gi))), Keep, "no retry is left"},
		{lastTry(failure(kill(diagnose.OOMKilled, "", gi))), Grow, "(tried 512Mi, 1Gi). More retries would have grown further, next to 2Gi"},
	} {
		decision := Decide(c.failure)
		assert.Equal(t, c.action, decision.Action, c.reason)
		assert.Contains(t, decision.Reason, c.reason)
	}
}

func TestATieNamesTheCeilingThatIsHardestToRaise(t *testing.T) {
	assert.Equal(t, PlatformCeiling, LowestCeiling(gi, gi, gi).Source)
	assert.Equal(t, OperatorCeiling, LowestCeiling(gi, gi, 0).Source)
	assert.Equal(t, PolicyCeiling, LowestCeiling(gi, 2*gi, 3*gi).Source)
}

func TestResize(t *testing.T) {
	declared := plugin.Size{Request: gi, Limit: 4 * gi}
	assert.Equal(t, plugin.Size{Request: 2 * gi, Limit: 8 * gi}, Resize(declared, 8*gi))
	assert.Equal(t, plugin.Size{Request: gi, Limit: 2 * gi}, Resize(declared, 2*gi))
	assert.Equal(t, plugin.Size{Request: gi / 2, Limit: gi / 2}, Resize(declared, gi/2))
	assert.Equal(t, plugin.Size{Request: 2 * gi}, Resize(plugin.Size{Request: gi}, 2*gi))
}

func TestDelayDoublesUpToItsBound(t *testing.T) {
	delays := func(text string) (all []time.Duration) {
		policy, err := idl.ParsePolicy(text)
		require.NoError(t, err)
		for _, count := range []uint32{0, 1, 2, 3, 1 << 31} {
			all = append(all, Delay(policy, count))
		}
		return all
	}
	const s = time.Second
	assert.Equal(t, []time.Duration{0, 10 * s, 20 * s, 30 * s, 30 * s}, delays("delay=10s,max-delay=30s"))
	assert.Equal(t, []time.Duration{0, s, 2 * s, 4 * s, 24 * time.Hour}, delays("delay=1s"))
	assert.Equal(t, []time.Duration{0, 0, 0, 0, 0}, delays("max-delay=1s"))
}
