package verdict_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/verdict"
	"github.com/flyte-oom/flyte-oom/internal/decision/wall"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

func mi(size int64) plugin.Size { return plugin.Size{Request: size * idl.Mi, Limit: size * idl.Mi} }

type edit func(*verdict.Failure)

// failure is the first attempt of a task that declares 1Gi and has three retries, under a ceiling of 4Gi.
func failure(t *testing.T, policy string, edits ...edit) verdict.Failure {
	parsed, err := idl.ParsePolicy(policy)
	require.NoError(t, err)
	f := verdict.Failure{
		Attempt: facts.Attempt{
			Policy: parsed, Ceiling: sizing.LowestCeiling(4096*idl.Mi, 0, 0),
			Terms:                facts.Terms{Allowance: facts.Allowance{Attempts: 4}, SystemRetries: 3, Spare: facts.Unlimited, Started: time.Unix(100_000, 0)},
			UnschedulableTimeout: 30 * time.Minute, Now: time.Unix(100_000, 0),
		},
		Launched:  facts.Launched{Stamp: facts.Stamp{Origin: facts.Declared}, Sizes: facts.Sizes{facts.Primary: mi(1024)}},
		Wait:      wall.Wait{Started: time.Unix(100_000, 0)},
		Diagnosis: diagnose.Diagnosis{OwnFailure: true, Reason: "no sign"},
		Stock:     verdict.Verdict{Err: &core.ExecutionError{Code: "Theirs", Kind: core.ExecutionError_USER}, Retry: true},
	}
	for _, edit := range edits {
		edit(&f)
	}
	return f
}

func at(origin facts.Origin, size int64) edit {
	return func(f *verdict.Failure) {
		f.Launched.Origin, f.Launched.Sizes = origin, facts.Sizes{facts.Primary: mi(size)}
		if f.Learns() {
			f.Launched.Declared = mi(1024)
		}
	}
}

func killed(evidence diagnose.Evidence) edit {
	return func(f *verdict.Failure) {
		f.Diagnosis = diagnose.Diagnosis{Kills: []diagnose.Kill{{Size: f.Launched.Sizes[facts.Primary], Evidence: evidence}}}
	}
}

// resizedTo grows the container in place. Put it before the kill.
func resizedTo(size int64) edit {
	return func(f *verdict.Failure) {
		f.Launched.Began, f.Launched.Sizes = f.Launched.Sizes, facts.Sizes{facts.Primary: mi(size)}
	}
}

func permanent(f *verdict.Failure)    { f.Stock.Retry = false }
func noRetries(f *verdict.Failure)    { f.Terms.Attempts = 1 }
func system(f *verdict.Failure)       { f.Stock.Err.Kind = core.ExecutionError_SYSTEM }
func neverStarted(f *verdict.Failure) { f.Wait = wall.Wait{} }

func summary(outcome verdict.Outcome) string {
	parts := []string{string(outcome.Action)}
	if v := outcome.Verdict; v != nil {
		parts = append(parts, fmt.Sprintf("%s/%s/retry=%t", v.Err.GetCode(), v.Err.GetKind(), v.Retry))
	}
	if record := outcome.Record; record != nil {
		parts = append(parts, fmt.Sprintf("ooms=%d next=%s", record.OOMs, record.Sizes))
		if len(record.Paid.Budgeted) > 0 {
			parts = append(parts, "on budget")
		}
		if len(record.Paid.FreeTries) > 0 {
			parts = append(parts, "free")
		}
		if len(record.Fallback) > 0 {
			parts = append(parts, "back="+record.Fallback.String())
		}
	}
	if outcome.Record != nil && len(outcome.Record.Carried) > 0 {
		parts = append(parts, "carried="+outcome.Record.Carried.String())
	}
	if outcome.StoppedBy != "" {
		parts = append(parts, "by="+outcome.StoppedBy)
	}
	if outcome.Lesson != nil {
		parts = append(parts, "learns="+string(outcome.Lesson.Outcome))
	}
	return strings.Join(parts, " ")
}

func TestTheErrorNamesACarriedSize(t *testing.T) {
	outcome := verdict.Judge(failure(t, "factor=2", resizedTo(4096), killed(diagnose.Exception)))
	assert.Contains(t, outcome.Reason, "any retry starts with 4Gi")
	assert.Equal(t, outcome.Reason+".", outcome.Verdict.Err.GetMessage())
}

func TestJudge(t *testing.T) {
	oom := killed(diagnose.OOMKilled)
	for name, c := range map[string]struct {
		failure verdict.Failure
		want    string
	}{
		"an OOM":                 {failure(t, "factor=2", oom), "grow OOMKilled/USER/retry=true ooms=1 next=2Gi"},
		"an exception":           {failure(t, "factor=3", killed(diagnose.Exception), permanent), "grow OOMKilled/USER/retry=true ooms=1 next=3Gi"},
		"at the ceiling":         {failure(t, "factor=2", at(facts.Grown, 4096), oom), "stop OOMKilled/USER/retry=false ooms=1 next= by=policy"},
		"with no retry left":     {failure(t, "factor=2", oom, noRetries), "grow OOMKilled/USER/retry=true ooms=1 next=2Gi by=retries"},
		"a guess at the ceiling": {failure(t, "factor=2", at(facts.Grown, 4096), killed(diagnose.Sigkill)), "keep ooms=1 next="},
		"another failure":        {failure(t, "factor=2"), "keep"},
		"only-oom":               {failure(t, "only-oom=true"), "keep Theirs/USER/retry=false"},
		"a kill teaches":         {failure(t, "learn=raise", at(facts.Declared, 1024), oom), "grow OOMKilled/USER/retry=true ooms=1 next=2Gi learns=killed"},
		"any error below the declared size": {
			failure(t, "learn=fit,only-oom=true", at(facts.Learnt, 300), permanent), "keep Theirs/USER/retry=true ooms=0 next= free learns=suspect",
		},
		"the budget first":             {failure(t, "retries=1", oom), "grow OOMKilled/USER/retry=true ooms=1 next=2Gi on budget"},
		"the budget alone":             {failure(t, "retries=1", oom, noRetries), "grow OOMKilled/USER/retry=true ooms=1 next=2Gi on budget"},
		"no budget for other failures": {failure(t, "retries=1", noRetries), "keep"},
		"an eviction": {
			failure(t, "retries=1", killed(diagnose.Eviction), system, noRetries), "grow OOMKilled/SYSTEM/retry=true ooms=1 next=2Gi back=1Gi",
		},
		"a logged exception at the ceiling": {failure(t, "factor=2", at(facts.Grown, 4096), killed(diagnose.Exception), system), "keep ooms=1 next="},
		"a kill below the declared size": {
			failure(t, "learn=fit", at(facts.Learnt, 300), oom), "grow OOMKilled/USER/retry=true ooms=1 next= free learns=killed",
		},
		"a kill just below it": {failure(t, "learn=fit", at(facts.Learnt, 900), oom), "grow OOMKilled/USER/retry=true ooms=1 next= free learns=killed"},
		"a kill above it":      {failure(t, "learn=raise", at(facts.Learnt, 1500), oom), "grow OOMKilled/USER/retry=true ooms=1 next=2Gi free learns=killed"},
		"a bug above it":       {failure(t, "learn=raise", at(facts.Learnt, 1500), permanent), "keep"},
		"a task that may not run twice": {
			failure(t, "learn=raise", at(facts.Learnt, 1500), oom, noRetries), "grow OOMKilled/USER/retry=true ooms=1 next=3000Mi by=retries learns=killed",
		},
		"a learnt start that a node refuses": {
			failure(t, "learn=raise", at(facts.Learnt, 1500), noRetries, neverStarted), "keep LearntSizeUnschedulable/USER/retry=true ooms=0 next= free learns=unplaced",
		},
		"a learnt start with a bad image": {
			failure(t, "learn=raise", at(facts.Learnt, 1500), func(f *verdict.Failure) { f.Wait = wall.Wait{Placed: true} }),
			"keep LearntSizeUnschedulable/USER/retry=true ooms=0 next= free",
		},
		"a kill after a resize":       {failure(t, "factor=2", resizedTo(2048), oom), "grow OOMKilled/USER/retry=true ooms=1 next=4Gi"},
		"a preemption after a resize": {failure(t, "factor=2", resizedTo(2048), system), "keep ooms=0 next= carried=2Gi"},
		"a guess after two resizes": {
			failure(t, "factor=2", resizedTo(4096), killed(diagnose.Sigkill)), "grow OOMKilled/USER/retry=true ooms=1 next=2Gi back=1Gi carried=4Gi",
		},
		"a sidecar's kill at a carried size": {
			failure(t, "factor=2", func(f *verdict.Failure) {
				sidecar := plugin.ContainerID{Name: "cache"}
				f.Number, f.Launched.Origin, f.Launched.Sizes = 1, facts.Guessed, facts.Sizes{facts.Primary: mi(4096), sidecar: mi(64)}
				f.Record = facts.Record{OOMs: 1, Sizes: facts.Sizes{facts.Primary: mi(2048)}, Fallback: facts.Sizes{facts.Primary: mi(1024)}, Carried: facts.Sizes{facts.Primary: mi(4096)}}
				f.Diagnosis = diagnose.Diagnosis{Kills: []diagnose.Kill{{ID: sidecar, Size: mi(64), Evidence: diagnose.OOMKilled}}}
			}), "grow OOMKilled/USER/retry=true ooms=2 next=2Gi (container cache 128Mi) back=1Gi",
		},
		"a resized free try": {
			failure(t, "learn=raise", at(facts.Learnt, 1500), resizedTo(3000), system), "keep Theirs/USER/retry=true ooms=0 next= free carried=3000Mi",
		},
		"a kill at the size that it was resized to": {
			failure(t, "learn=fit", at(facts.Guessed, 1500), oom, func(f *verdict.Failure) {
				f.Number, f.Record = 1, facts.Record{Carried: f.Launched.Sizes, Paid: facts.Paid{FreeTries: []uint32{0}}}
			}), "grow OOMKilled/USER/retry=true ooms=1 next=2Gi free learns=killed",
		},
		"a guess that stock would not retry": {
			failure(t, "retries=1", killed(diagnose.Sigkill), noRetries), "grow OOMKilled/USER/retry=true ooms=1 next=2Gi on budget back=1Gi",
		},
		"the same in a map element": {
			failure(t, "retries=1", killed(diagnose.Sigkill), noRetries, func(f *verdict.Failure) { f.Terms.Spare = 3 }),
			"grow OOMKilled/USER/retry=true ooms=1 next=2Gi on budget",
		},
		"a kill beside a guess": {
			failure(t, "factor=2", oom, func(f *verdict.Failure) { f.Record.Fallback = facts.Sizes{{Name: "cache"}: mi(64)} }),
			"grow OOMKilled/USER/retry=true ooms=1 next=2Gi back=container cache 64Mi",
		},
		"an injected container": {failure(t, "retries=3", oom, func(f *verdict.Failure) { f.Diagnosis.Kills[0].ID.Name = "istio-proxy" }), "keep"},
	} {
		assert.Equal(t, c.want, summary(verdict.Judge(c.failure)), name)
	}
}

func TestARepeatedJudgementGivesTheSameRecord(t *testing.T) {
	f := failure(t, "delay=1s", killed(diagnose.OOMKilled))
	first := verdict.Judge(f)
	f.Record = facts.RecordFrom(first.Record.Stored())
	again := verdict.Judge(f)
	assert.Equal(t, first.Record, again.Record)
	assert.Equal(t, first.Reason, again.Reason)
}

func TestUnfinished(t *testing.T) {
	waited := func(duration time.Duration, wait wall.Wait) edit {
		return func(f *verdict.Failure) {
			wait.Since = f.Now
			f.Now, f.Wait = f.Now.Add(duration), wait
		}
	}
	timeout := func(f *verdict.Failure) { f.Terms.Timeout = 4 * time.Minute }
	noNode, noGPU := wall.Wait{Unplaceable: true}, wall.Wait{Message: "Insufficient nvidia.com/gpu"}
	const withdrawn = "keep LearntSizeUnschedulable/USER/retry=true ooms=0 next= free learns=unplaced, 0s"
	for name, c := range map[string]struct {
		failure verdict.Failure
		want    string
	}{
		"as declared":            {failure(t, "factor=2", waited(time.Hour, noNode)), ", 0s"},
		"grown, for a while":     {failure(t, "factor=2", at(facts.Grown, 2048), waited(20*time.Minute, noNode)), ", 10m0s"},
		"grown, for too long":    {failure(t, "factor=2", at(facts.Grown, 2048), waited(time.Hour, noNode)), "stop OOMKilled/USER/retry=false by=unschedulable, 0s"},
		"grown, for a GPU":       {failure(t, "factor=2", at(facts.Grown, 2048), waited(time.Hour, noGPU)), ", 0s"},
		"learnt, for any reason": {failure(t, "learn=raise", at(facts.Learnt, 2048), waited(5*time.Minute, noGPU)), withdrawn},
		"learnt, with a timeout": {failure(t, "learn=raise", at(facts.Learnt, 2048), timeout, waited(2*time.Minute, noNode)), withdrawn},
		"learnt, pulling images": {failure(t, "learn=raise", at(facts.Learnt, 2048), waited(5*time.Minute, wall.Wait{Placed: true})), ", 10m0s"},
		"a job's late replacement": {
			failure(t, "factor=2", at(facts.Guessed, 2048), waited(5*time.Hour, wall.Wait{Created: time.Unix(100_000, 0).Add(5 * time.Hour)}),
				func(f *verdict.Failure) { f.Record.Fallback = facts.Sizes{facts.Primary: mi(1024)} }), ", 30m0s",
		},
		"below declared": {failure(t, "learn=fit", at(facts.Grown, 600), waited(time.Hour, noNode)), ", 0s"},
		"a free try times out": {
			failure(t, "learn=fit", at(facts.Learnt, 600), timeout, waited(5*time.Minute, wall.Wait{Started: time.Unix(100_000, 0)})),
			"keep TimeoutExpired/USER/retry=true ooms=0 next= free learns=suspect, 0s",
		},
	} {
		outcome, again := verdict.Unfinished(c.failure.Attempt, c.failure.Launched, c.failure.Wait)
		assert.Equal(t, c.want, fmt.Sprint(summary(outcome), ", ", again), name)
	}
}

func TestForecast(t *testing.T) {
	lastAttempt := func(f *verdict.Failure) { f.Number = 3 }
	oom := killed(diagnose.OOMKilled)
	outcome := verdict.Forecast(failure(t, "factor=1.5", oom, lastAttempt))
	assert.Equal(t, "OOMKilled at 1Gi; retrying with 1536Mi, and then if need be with 2304Mi, 3456Mi", outcome.Reason)
	assert.Empty(t, outcome.StoppedBy, "enforcing may well have rescued it")
	assert.Equal(t, "retries", verdict.Forecast(failure(t, "factor=2", oom, noRetries)).StoppedBy)
	assert.Equal(t, "policy", verdict.Forecast(failure(t, "factor=2", at(facts.Declared, 4096), oom)).StoppedBy)
}

func TestAnEvictionTeachesNothing(t *testing.T) {
	for _, size := range []int64{300, 2048} {
		assert.Nil(t, verdict.Judge(failure(t, "learn=fit", at(facts.Learnt, size), killed(diagnose.Eviction))).Lesson)
	}
}

func TestAHugeAllocationStopsNoTaskOnAGuess(t *testing.T) {
	outcome := verdict.Judge(failure(t, "factor=2", killed(diagnose.Exception), func(f *verdict.Failure) {
		f.Diagnosis.Kills[0].Allocation, f.Diagnosis.Kills[0].Size.Limit = 1<<40, 0
	}))
	assert.Equal(t, sizing.Grow, outcome.Action)
}
