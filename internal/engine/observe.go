package engine

import (
	"context"
	"strings"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/grow"
	"github.com/flyte-oom/flyte-oom/internal/engine/learn"
	"github.com/flyte-oom/flyte-oom/internal/engine/record"
	"github.com/flyte-oom/flyte-oom/internal/engine/resize"
)

// Observing is observe mode: the host reports what the engine decides, and changes nothing. It still learns.
func Observing(host Host) Host { return observer{host} }

type observer struct{ Host }

// Round makes each attempt the first. Under the policy, a later one would have had another size.
func (o observer) Round() Round {
	round := o.Host.Round()
	round.Attempt = 0
	round.Inherited = ""
	round.Limits.SystemFailures = 0
	return round
}

func (observer) Load(context.Context, uint32) (record.Record, error) { return record.Record{}, nil }

func (observer) Save(context.Context, record.Record) error { return nil }

func (o observer) Create(ctx context.Context, order Order) (Creation, error) {
	creation, err := o.Host.Create(ctx, Order{})
	if creation.Created && o.Host.Round().Attempt == 0 {
		order.Plan(creation.Declared)
	}
	return Creation{Created: creation.Created}, err
}

// Observe supplies the stamp that the workload lacks, and removes what only enforce mode acts on.
func (o observer) Observe(ctx context.Context) (Status, error) {
	seen, err := o.Host.Observe(ctx)
	if seen.State == Active {
		seen.Stock = Verdict{}
	}
	seen.EvidenceWait = 0
	if seen.Workload.Gone() {
		seen.Declared = nil
	}
	seen.Launched.Resizable = true
	seen.Launched.Lowerable, seen.Launched.DeclaredCPU = false, 0
	if !seen.Launched.Chosen() && learn.Enabled(o.Round().Policy) {
		seen.Launched.Declared = seen.Launched.Sizes[sizing.Primary]
	}
	return seen, err
}

func (observer) Resize(step resize.Step) resize.Step {
	step.Reason = ifEnforced(step.Reason)
	return step
}

func (o observer) Report(ctx context.Context, result Result) {
	if result.Started != "" {
		result.WouldStart = result.Launched.Sizes[sizing.Primary]
	}
	result.Started, result.Losing = ifEnforced(result.Started), ifEnforced(result.Losing)
	if result.Action == "" {
		result.Reason = ""
	} else if len(result.Kills) > 0 || result.StoppedBy != "" {
		result.Reason = ifEnforced(result.Reason + forecast(result))
	}
	result.Verdict = nil
	result.Grant = nil
	result.WakeAfter = 0
	o.Host.Report(ctx, result)
}

func ifEnforced(words string) string {
	if words == "" {
		return ""
	}
	return "Observe mode, so nothing changes. If enforced: " + words
}

// mostForecast keeps the list short for a task with many retries and a small factor.
const mostForecast = 12

// forecast lists the sizes that would follow the next one, if each were killed in the same way.
func forecast(result Result) string {
	if len(result.Growths) == 0 || !result.Growths[0].Evidence.Conclusive() {
		return ""
	}
	var sizes []string
	kill, left := result.Growths[0].Kill, result.Round.attemptsLeft()
	kill.Size = result.Growths[0].Next
	for range min(left.oomRetries+left.ownRetries-1, mostForecast) {
		if next := grow.Next(kill, result.Round.stepper(kill.ID.Resource)); next != kill.Size {
			kill.Size, sizes = next, append(sizes, next.String())
		}
	}
	if len(sizes) == 0 {
		return ""
	}
	return ", and then if need be with " + strings.Join(sizes, ", ")
}
