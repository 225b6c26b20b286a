package plan_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/plan"
	"github.com/flyte-oom/flyte-oom/internal/decision/wall"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

func mi(size int64) plugin.Size { return plugin.Size{Request: size * idl.Mi, Limit: size * idl.Mi} }

func primary(size int64) facts.Sizes { return facts.Sizes{facts.Primary: mi(size)} }

func peaked(peak int64) *facts.History {
	return &facts.History{Runs: 5, Observations: slices.Repeat([]sizing.Observation{{Outcome: sizing.Succeeded, Size: 4096 * idl.Mi, Peak: peak * idl.Mi}}, 5)}
}

// launch is the first attempt of a task that declares 1Gi and has three retries, under a ceiling of 4Gi.
func launch(t *testing.T, policy string, edit func(*plan.Launch)) plan.Launch {
	parsed, err := idl.ParsePolicy(policy)
	require.NoError(t, err)
	l := plan.Launch{Declared: primary(1024), Attempt: facts.Attempt{
		Policy: parsed, Ceiling: sizing.LowestCeiling(4096*idl.Mi, 0, 0), Terms: facts.Terms{Allowance: facts.Allowance{Attempts: 4}, SystemRetries: 3, Spare: facts.Unlimited}, Now: time.Unix(1000, 0),
	}}
	edit(&l)
	return l
}

func afterOOM(l *plan.Launch, next int64) {
	l.Number, l.Record = 1, facts.Record{OOMs: 1, Sizes: primary(next)}
}

func TestStart(t *testing.T) {
	for name, c := range map[string]struct {
		policy string
		edit   func(*plan.Launch)
		want   string
	}{
		"nothing known":              {"factor=2", func(*plan.Launch) {}, "declared 1Gi"},
		"after an OOM":               {"factor=2", func(l *plan.Launch) { afterOOM(l, 2048) }, "grown 2Gi"},
		"after a guess":              {"factor=2", func(l *plan.Launch) { afterOOM(l, 2048); l.Record.Guessed = true }, "guessed 2Gi"},
		"a record above the ceiling": {"factor=2", func(l *plan.Launch) { afterOOM(l, 1<<20) }, "grown 4Gi"},
		"a record below declared":    {"factor=2", func(l *plan.Launch) { afterOOM(l, 1) }, "declared 1Gi"},
		"recovered":                  {"factor=3", func(l *plan.Launch) { l.Recovered = map[string]string{"": ""} }, "recovered 3Gi"},
		"recovered past the ceiling": {"factor=2", func(l *plan.Launch) { l.Recovered = map[string]string{"": "9Gi"} }, "recovered 4Gi"},
		"the record over a recovery": {"factor=2", func(l *plan.Launch) { afterOOM(l, 3072); l.Recovered = map[string]string{"": "1Gi"} }, "grown 3Gi"},
		"raise":                      {"learn=raise", func(l *plan.Launch) { l.History = peaked(2000) }, "learnt 2092Mi"},
		"raise never lowers":         {"learn=raise", func(l *plan.Launch) { l.History = peaked(300) }, "declared 1Gi"},
		"fit":                        {"learn=fit", func(l *plan.Launch) { l.History = peaked(300) }, "learnt 341Mi"},
		"fit with no retry":          {"learn=fit", func(l *plan.Launch) { l.History, l.Terms.Attempts = peaked(300), 1 }, "declared 1Gi"},
		"fit after another failure":  {"learn=fit", func(l *plan.Launch) { l.History, l.Number = peaked(300), 1 }, "declared 1Gi"},
		"a recovery over a smaller learnt size": {
			"learn=fit", func(l *plan.Launch) { l.History, l.Recovered = peaked(300), map[string]string{"": "1Gi"} }, "recovered 2Gi",
		},
		"fit with only a budget":           {"learn=fit,retries=1", func(l *plan.Launch) { l.History, l.Terms.Attempts = peaked(300), 1 }, "learnt 341Mi"},
		"an element with a spare attempt":  {"learn=raise", func(l *plan.Launch) { l.History, l.Terms.Spare = peaked(2000), 1 }, "learnt 2092Mi"},
		"an element whose budget needs it": {"learn=raise,retries=1", func(l *plan.Launch) { l.History, l.Terms.Spare = peaked(2000), 1 }, "declared 1Gi"},
	} {
		started := plan.Start(launch(t, c.policy, c.edit))
		assert.Equal(t, c.want, fmt.Sprint(started.Origin, " ", started.Sizes), name)
	}
}

func TestDelay(t *testing.T) {
	for ago, want := range map[time.Duration]time.Duration{
		0: time.Minute, 20 * time.Second: 40 * time.Second, time.Hour: 0,
		-time.Second: time.Minute, // Another shard's clock.
		-time.Hour:   0,           // An edited record.
	} {
		_, left := plan.Delay(launch(t, "delay=1m", func(l *plan.Launch) {
			afterOOM(l, 2048)
			l.Record.KilledAt = l.Now.Add(-ago)
		}).Attempt)
		assert.Equal(t, want, left, ago)
	}
}

func TestARefusalOfOneGroupLeavesTheOthers(t *testing.T) {
	leader, worker := plugin.ContainerID{Group: "master"}, plugin.ContainerID{Group: "worker"}
	both := func(leaderMi, workerMi int64) facts.Sizes {
		return facts.Sizes{leader: primary(leaderMi)[facts.Primary], worker: primary(workerMi)[facts.Primary]}
	}
	first := launch(t, "factor=2", func(l *plan.Launch) {
		l.Declared, l.Record = both(100, 1000), facts.Record{OOMs: 1, Sizes: both(200, 2000), Died: both(100, 1000)}
	})
	next, again := plan.AfterRefusal(first, plan.Start(first), wall.Refusal{Kind: wall.Quota, Group: "worker", Asked: 2000 * idl.Mi, Most: 1500 * idl.Mi})
	require.True(t, again)
	assert.Equal(t, both(200, 1500), plan.Start(next).Sizes)
}

func TestAfterRefusal(t *testing.T) {
	const (
		containerMax = "maximum memory usage per Container is %s, but limit is 2Gi"
		quota        = "exceeded quota: q, requested: %[1]s=2148Mi, used: %[1]s=0, limited: %[1]s=%[2]s"
	)
	grown := func(l *plan.Launch) {
		afterOOM(l, 2048)
		l.Record.Died = primary(1024)
	}
	guessed := func(l *plan.Launch) {
		grown(l)
		l.Record.Fallback = primary(1024)
	}
	for name, c := range map[string]struct {
		edit          func(*plan.Launch)
		message, want string
	}{
		"a LimitRange above the kill": {grown, fmt.Sprintf(containerMax, "1500Mi"), "1500Mi/1500Mi"},
		"a LimitRange at the kill":    {grown, fmt.Sprintf(containerMax, "1Gi"), ""},
		"a LimitRange for the pod":    {grown, "[maximum memory usage per Pod is 1600Mi, but limit is 2252341248]", "1500Mi/1500Mi"},
		"a quota on limits":           {grown, fmt.Sprintf(quota, "limits.memory", "1600Mi"), "1500Mi/1500Mi"},
		"a quota on plain memory":     {grown, fmt.Sprintf(quota, "memory", "1600Mi"), "1500Mi/1500Mi"},
		"a webhook":                   {grown, "denied", ""},
		"a webhook after a guess":     {guessed, "denied", "1Gi/1Gi"},
		"a size carried over from a resize": {
			func(l *plan.Launch) { guessed(l); l.Record.Carried = primary(4096) }, fmt.Sprintf(containerMax, "3Gi"), "2Gi/2Gi",
		},
		"a learnt size": {func(l *plan.Launch) { l.History = peaked(2000) }, fmt.Sprintf(containerMax, "1500Mi"), "1Gi/1Gi"},
		"a recovered size": {
			func(l *plan.Launch) { l.Recovered = map[string]string{"": ""} }, fmt.Sprintf(containerMax, "1500Mi"), "1500Mi/1500Mi",
		},
		"the declared size": {func(*plan.Launch) {}, fmt.Sprintf(containerMax, "500Mi"), ""},
	} {
		first, got := launch(t, "learn=raise", c.edit), ""
		if next, again := plan.AfterRefusal(first, plan.Start(first), wall.ReadRefusal(c.message)); again {
			size := plan.Start(next).Sizes[facts.Primary]
			got = idl.FormatMemory(size.Request) + "/" + idl.FormatMemory(size.Limit)
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestAnEditedRecordBuysNoMoreThanThePolicyAllows(t *testing.T) {
	all := make([]uint32, 1000)
	l := launch(t, "retries=2", func(l *plan.Launch) { l.Record.Paid = facts.Paid{Budgeted: all, FreeTries: all} })
	assert.Equal(t, 4+2+facts.MostFreeTries, plan.Grant(l.Attempt, facts.Launched{}, wall.Wait{}).Attempts)
	l.Terms.Spare = 1
	assert.Equal(t, 5, plan.Grant(l.Attempt, facts.Launched{}, wall.Wait{}).Attempts)
}

func TestADelayCostsNoTimeEvenAtTheDeclaredSize(t *testing.T) {
	l := launch(t, "delay=4m", func(l *plan.Launch) {
		afterOOM(l, 2048)
		l.Record.KilledAt, l.Terms.Timeout = l.Now.Add(-5*time.Minute), time.Hour
	})
	assert.Equal(t, 64*time.Minute, plan.Grant(l.Attempt, facts.Launched{}, wall.Wait{}).Timeout)
}

func TestOnlyAStartThatFitsItsHistoryIsSparedAResize(t *testing.T) {
	learnt := launch(t, "learn=raise,resize=true", func(l *plan.Launch) { l.History = peaked(2000) })
	assert.Equal(t, 2040*idl.Mi, plan.Start(learnt).ExpectedPeak)
	learnt.Terms.Spare = 0
	assert.Zero(t, plan.Start(learnt).ExpectedPeak)
}
