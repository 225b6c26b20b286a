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
			Policy: parsed, Ceiling: sizing.LowestCeiling(4096*idl.Mi, 0, 0), Retries: facts.Retries{Own: 3, System: 3},
			UnschedulableTimeout: 30 * time.Minute, Now: time.Unix(100_000, 0),
		},
		Launched:  facts.Launched{Stamp: facts.Stamp{Origin: facts.Declared}, Sizes: facts.Sizes{facts.Primary: mi(1024)}},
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
			f.Launched.Declared = 1024 * idl.Mi
		}
	}
}

func killed(evidence diagnose.Evidence) edit {
	return func(f *verdict.Failure) {
		f.Diagnosis = diagnose.Diagnosis{Kills: []diagnose.Kill{{Size: f.Launched.Sizes[facts.Primary], Evidence: evidence}}}
	}
}

func permanent(f *verdict.Failure) { f.Stock.Retry = false }
func noRetries(f *verdict.Failure) { f.Retries.Own = 0 }

func summary(outcome verdict.Outcome) string {
	parts := []string{string(outcome.Action)}
	if v := outcome.Verdict; v != nil {
		parts = append(parts, fmt.Sprintf("%s/%s/retry=%t", v.Err.GetCode(), v.Err.GetKind(), v.Retry))
	}
	if record := outcome.Record; record != nil {
		parts = append(parts, fmt.Sprintf("ooms=%d next=%s", record.OOMs, record.Sizes))
	}
	if outcome.StoppedBy != "" {
		parts = append(parts, "by="+outcome.StoppedBy)
	}
	if outcome.Lesson != nil {
		parts = append(parts, "learns="+string(outcome.Lesson.Outcome))
	}
	return strings.Join(parts, " ")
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
			failure(t, "learn=fit,only-oom=true", at(facts.Learnt, 300), permanent), "keep Theirs/USER/retry=true learns=suspect",
		},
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
