package engine

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
	"github.com/flyte-oom/flyte-oom/internal/engine/record"
	"github.com/flyte-oom/flyte-oom/internal/engine/resize"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

var workers = sizing.ContainerID{Group: "worker"}

// job is a Host whose workers declare 1Gi. It has only the methods that a round without a sample calls.
type job struct {
	Host
	round   Round
	seen    Status
	history []learn.Observation
	builds  int
	result  Result
}

func grownJob(t *testing.T, size int64, history ...learn.Observation) *job {
	j := &job{round: failure(t, "learn=raise,retries=1").Round, history: history}
	j.round.Created = true
	j.seen = Status{
		Workload: workload.Workload{Sets: []workload.PodSet{{Name: workers.Group, Replicas: 2, Template: &v1.PodSpec{}}}},
		Launched: workload.Launched{Stamp: workload.Stamp{Origin: workload.Grown}, Sizes: sizing.Sizes{workers: mi(size)}},
		Declared: func() sizing.Sizes {
			j.builds++
			return sizing.Sizes{workers: mi(1024)}
		},
	}
	return j
}

func (j *job) Round() Round                                        { return j.round }
func (j *job) Load(context.Context, uint32) (record.Record, error) { return record.Record{}, nil }
func (j *job) Save(context.Context, record.Record) error           { return nil }
func (j *job) Observe(context.Context) (Status, error)             { return j.seen, nil }
func (j *job) Report(_ context.Context, result Result)             { j.result = result }
func (j *job) Sample(resize.Target) (resize.Samples, bool)         { return resize.Samples{}, false }
func (j *job) Recall(context.Context, sizing.Sizes) Past {
	return Past{Histories: Histories{workers: {Observations: j.history}}}
}

func observed(outcome learn.Outcome, size int64) learn.Observation {
	return learn.Observation{Outcome: outcome, Size: size * idl.Mi}
}

func TestAGroupLearnsOnlyFromGrowthThatAKillExplains(t *testing.T) {
	learnt := []learn.Observation{observed(learn.Killed, 1024), observed(learn.Succeeded, 2048)}
	for name, c := range map[string]struct {
		history     []learn.Observation
		succeedsAt  int64
		wantsLesson bool
	}{
		"as declared":                       {succeedsAt: 1024, wantsLesson: true},
		"after a kill that ended it":        {history: learnt[:1], succeedsAt: 2048, wantsLesson: true},
		"after a guess":                     {history: []learn.Observation{observed(learn.Suspect, 1024)}, succeedsAt: 2048, wantsLesson: true},
		"after a kill that it outlived":     {succeedsAt: 2048},
		"at the learnt size":                {history: learnt, succeedsAt: 2048, wantsLesson: true},
		"above that, after another kill":    {history: append(learnt[:2:2], observed(learn.Killed, 2048)), succeedsAt: 4096, wantsLesson: true},
		"above that, after it outlived one": {history: learnt, succeedsAt: 4096},
	} {
		t.Run(name, func(t *testing.T) {
			j := grownJob(t, c.succeedsAt, c.history...)
			j.seen.State = Succeeded
			require.NoError(t, Run(t.Context(), j))
			want := map[string]learn.Observation{}
			if c.wantsLesson {
				want[workers.Group] = observed(learn.Succeeded, c.succeedsAt)
			}
			assert.Equal(t, want, j.result.GroupLessons)
		})
	}
}

func TestOnlyAKillThatEndedAJobTeaches(t *testing.T) {
	for name, c := range map[string]struct {
		kill diagnose.Kill
		want learn.Outcome
	}{
		"the kernel's":            {kill: diagnose.Kill{Evidence: diagnose.OOMKilled}, want: learn.Killed},
		"a lost worker":           {kill: diagnose.Kill{Evidence: diagnose.LostWorker}, want: learn.Suspect},
		"one that it outlived":    {kill: diagnose.Kill{Evidence: diagnose.OOMKilled, Survived: true}},
		"an eviction from a node": {kill: diagnose.Kill{Evidence: diagnose.Eviction}},
	} {
		t.Run(name, func(t *testing.T) {
			j := grownJob(t, 2048)
			c.kill.ID, c.kill.Size, j.seen.State = workers, mi(2048), Failed
			start := recall(t.Context(), j, j.round, j.seen.Declared())
			result := Result{Round: j.round, Launched: j.seen.Launched, Outcome: Outcome{Kills: []diagnose.Kill{c.kill}}}
			assert.Equal(t, c.want, groupLessons(start, j.seen, result)[workers.Group].Outcome)
		})
	}
}

func TestAJobThatWaitsIsNotBuiltAgain(t *testing.T) {
	j := grownJob(t, 2048)
	j.seen.Wait = placement.Wait{Unplaceable: true, Message: "Insufficient memory", Since: j.round.Now}
	require.NoError(t, Run(t.Context(), j))
	assert.Contains(t, j.result.Reason, "is waiting for a node")
	assert.Zero(t, j.builds)

	j.round.Now = j.round.Now.Add(time.Hour)
	require.NoError(t, Run(t.Context(), j))
	assert.NotNil(t, j.result.Verdict)
	assert.Equal(t, 1, j.builds)
}
