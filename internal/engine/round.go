package engine

import (
	"cmp"
	"context"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
)

// storeRetry is how soon a round is repeated that has found the record's store down.
const storeRetry = 2 * time.Second

// Run plays one round: it observes, decides, saves the record, adds attempts and time, and reports. An error is the
// host's own.
func Run(ctx context.Context, host Host) error {
	round := host.Round()
	decide := launch
	if round.Created {
		decide = watch
	}
	result, err := decide(ctx, host, round)
	if err != nil {
		return err
	}
	if result.Record != nil {
		result.Record.Ledger.Checkpoint = cmp.Or(round.Inherited, result.Record.Ledger.Checkpoint)
		if host.Save(ctx, *result.Record) != nil {
			result = result.postponed(storeRetry)
		}
	}
	if idl.Enabled(round.Policy) {
		result.Grant = ptr.To(grant(result))
	}
	host.Report(ctx, result)
	return nil
}

// load reports false if the round must decide nothing, for want of its record.
func load(ctx context.Context, host Host, round Round, before uint32) (Round, bool) {
	if !idl.Enabled(round.Policy) {
		return round, true
	}
	var err error
	round.Record, err = host.Load(ctx, before)
	return round, err == nil
}

func (r Result) postponed(wait time.Duration) Result {
	r.Outcome = Outcome{}
	r.Undecided = true
	r.WakeAfter = wait
	return r
}

// launch is a round in which the attempt's workload does not exist yet.
func launch(ctx context.Context, host Host, round Round) (Result, error) {
	round, loaded := load(ctx, host, round, round.Attempt)
	result := Result{Round: round}
	if !loaded {
		result.Waiting = "Waiting for the metadata store, which holds this element's size"
		return result.postponed(storeRetry), nil
	}
	if delay, left := delayOf(round); left > 0 {
		result.Waiting = "Waiting " + scalar.FormatDuration(delay) + " before the retry after an OOM"
		result.WakeAfter = left
		return result, nil
	}

	plan, creation, err := createAdmitted(ctx, host, round)
	result.Launched = ptr.Deref(creation.Existing, plan.Launched)
	result.Notes = plan.Notes
	switch rejection := creation.Rejection; {
	case rejection != nil && !rejection.ForNow:
		result.Outcome = Settle(Failure{Round: round, Launched: plan.Launched, Rejection: *rejection})
	case rejection != nil:
		result.Waiting = "Waiting for room in the ResourceQuota: " + rejection.Message
		fallthrough
	case creation.Waiting != "":
		delay, _ := delayOf(round)
		wait := placement.Wait{
			Message: cmp.Or(result.Waiting, creation.Waiting), ForQuota: true, Since: round.Limits.Started.Add(delay),
		}
		result.Outcome, result.WakeAfter = unfinished(round, plan.Launched, wait)
	case creation.Created:
		result.Started = explainStart(result.Launched, plan.Grounds)
		if cpu := explainCPU(result.Launched); cpu != "" {
			result.Started = strings.TrimPrefix(result.Started+". "+cpu, ". ")
		}
	}
	return result, err
}

// createAdmitted offers smaller sizes for as long as the API server refuses them and one is worth trying. That
// costs no attempt, since nothing was created.
func createAdmitted(ctx context.Context, host Host, round Round) (Plan, Creation, error) {
	var plan Plan
	start := Start{Round: round}
	order := Order{
		Checkpoint: checkpointFor(ctx, host, round), Attempts: round.Limits.Attempts + round.attemptsLeft().added,
	}
	order.Plan = func(declared sizing.Sizes) Plan {
		if start.Declared == nil {
			start = recall(ctx, host, round, declared)
		}
		plan = start.Plan()
		return plan
	}
	for {
		creation, err := host.Create(ctx, order)
		if err != nil || creation.Rejection == nil || creation.Rejection.ForNow {
			return plan, creation, err
		}
		next, worthTrying := afterRejection(start, plan, *creation.Rejection)
		if !worthTrying {
			return plan, creation, nil
		}
		start = next
	}
}

func recall(ctx context.Context, host Host, round Round, declared sizing.Sizes) Start {
	start := Start{Round: round, Declared: declared}
	if idl.Enabled(round.Policy) {
		start.Past = host.Recall(ctx, declared)
	}
	return start
}
