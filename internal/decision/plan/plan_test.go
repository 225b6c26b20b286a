package plan_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/plan"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

func mi(size int64) plugin.Size { return plugin.Size{Request: size * idl.Mi, Limit: size * idl.Mi} }

func primary(size int64) facts.Sizes { return facts.Sizes{facts.Primary: mi(size)} }

func peaked(peak int64) *facts.History {
	return &facts.History{Runs: 1, Observations: []sizing.Observation{{Outcome: sizing.Succeeded, Size: 4096 * idl.Mi, Peak: peak * idl.Mi}}}
}

// launch is the first attempt of a task that declares 1Gi and has three retries, under a ceiling of 4Gi.
func launch(t *testing.T, policy string, edit func(*plan.Launch)) plan.Launch {
	parsed, err := idl.ParsePolicy(policy)
	require.NoError(t, err)
	l := plan.Launch{Declared: primary(1024), Attempt: facts.Attempt{
		Policy: parsed, Ceiling: sizing.LowestCeiling(4096*idl.Mi, 0, 0), Retries: facts.Retries{Own: 3}, Now: time.Unix(1000, 0),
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
		"fit with no retry":          {"learn=fit", func(l *plan.Launch) { l.History, l.Retries.Own = peaked(300), 0 }, "declared 1Gi"},
		"fit after another failure":  {"learn=fit", func(l *plan.Launch) { l.History, l.Number = peaked(300), 1 }, "declared 1Gi"},
		"a recovery over a smaller learnt size": {
			"learn=fit", func(l *plan.Launch) { l.History, l.Recovered = peaked(300), map[string]string{"": "1Gi"} }, "recovered 2Gi",
		},
		"a refused learnt size": {"learn=raise", func(l *plan.Launch) { l.History, l.Refused = peaked(2000), true }, "declared 1Gi"},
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
