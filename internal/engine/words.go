package engine

import (
	"fmt"
	"strings"
	"time"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/memory"
	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
	"github.com/flyte-oom/flyte-oom/internal/engine/grow"
	"github.com/flyte-oom/flyte-oom/internal/engine/record"
	"github.com/flyte-oom/flyte-oom/internal/engine/wall"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
)

// Unchanged starts the reason of a failure that changes no size.
const Unchanged = "Memory stays as it is: "

// explain puts a settlement into words.
func explain(s settlement) string {
	var reason string
	switch {
	case s.rule.free:
		reason = explainLostBet(s) + ", at no cost to the task's retries"
	case s.noWayBack:
		reason = Unchanged + "the evidence is a guess, and Flyte leaves no attempt to take it back with"
	case s.rule.move != stay:
		lastTry := s.payer == record.Nobody
		reason = s.options.Words(lastTry, s.Record.Ledger.TriedBefore(s.Attempt))
		if s.action != s.options.Action(lastTry) {
			reason += ". Flyte blames the cluster, so it retries at the same size"
		}
		if lastTry && s.action == grow.Grow && s.Funds.Spare == 0 {
			reason += ". Only declaring more helps here, since " + s.Funds.Scarcity
		}
	case givesUp(s.Failure):
		reason = "Not retried, since the policy has only-oom=true: " + s.Diagnosis.Reason
	default:
		reason = Unchanged + s.Diagnosis.Reason
	}
	if len(s.carried) > 0 {
		reason += ". It had been resized in place, so any retry starts with " + s.carried.String()
	}
	return reason
}

func explainLostBet(s settlement) string {
	launch := s.Launched.Sizes.Under(s.Launched.Began)
	had := launch[memory.Primary]
	next := s.Launched.Declared
	if s.rule.move == stay {
		next = had
	}
	switch {
	case s.action == grow.Grow:
		return grow.Describe(s.options.Growths)
	case s.class == neverStarted && s.payer == record.FreeTry:
		return fmt.Sprintf("The learnt size is %s, but %s. Retrying as declared", launch, explainNoStart(s.Failure))
	case s.class == neverStarted:
		return fmt.Sprintf("The guessed size is %s, but %s. Retrying at the size before", launch, explainNoStart(s.Failure))
	case s.Launched.Bet == record.Lowered:
		kept, _ := keptLimit(s)
		return fmt.Sprintf("Ended from outside, with a request that was lowered to %s; retrying with a request of %s", idl.FormatMemory(had.Request), idl.FormatMemory(kept.Request))
	case s.Launched.Bet == record.Below:
		return fmt.Sprintf("Failed at %s, below the declared size; retrying with %s", had, next)
	default:
		return fmt.Sprintf("Failed at the learnt size of %s; retrying with %s", had, next)
	}
}

func explainNoStart(f Failure) string {
	if f.Outwaited == 0 {
		return "it did not start"
	}
	return "it has not started for " + scalar.FormatDuration(f.Outwaited) + quoted(f.Wait.Message)
}

// quoted is the cluster's message as the end of a sentence.
func quoted(message string) string {
	if message == "" {
		return ""
	}
	return ": " + strings.TrimSuffix(message, ".")
}

func explainNeed(r Round, launched workload.Launched) string {
	cause := "in the recovered execution"
	if tried := r.Record.Ledger.TriedBefore(r.Attempt); len(tried) > 0 {
		cause = "at " + strings.Join(tried, ", ")
	}
	return fmt.Sprintf("OOMKilled %s; the retry needs %s", cause, launched.Sizes)
}

func explainWall(r Round, launched workload.Launched, obstacle, remedy string) string {
	return fmt.Sprintf("%s, but %s. Ask an operator to %s, or lower the policy's limit or factor", explainNeed(r, launched), obstacle, remedy)
}

func explainRefusal(r Round, launched workload.Launched, refusal wall.Refusal) string {
	said := quoted(refusal.Message)
	switch refusal.Kind {
	case wall.LimitRange:
		return explainWall(r, launched, "a LimitRange refuses that size"+said, "raise the LimitRange")
	case wall.Quota:
		return explainWall(r, launched, "a ResourceQuota can never hold that size"+said, "raise the ResourceQuota")
	default:
		return explainWall(r, launched, "the cluster refuses that pod"+said, "allow that size")
	}
}

// explainWait takes zero for a wait with no bound.
func explainWait(f Failure, timeout time.Duration) string {
	waiting := explainNeed(f.Round, f.Launched) + ", and has no node yet. "
	if f.Wait.Short != "" {
		return explainNeed(f.Round, f.Launched) + ", and the pods of the group " + f.Wait.Short + " are not all created yet"
	}
	if timeout == 0 {
		return waiting + "If no node can ever hold that size, it waits until it is aborted or times out"
	}
	return waiting + "It fails if it has none after " + scalar.FormatDuration(timeout)
}

func explainUnplaced(f Failure, timeout time.Duration) string {
	setting := "plugins.oom.unschedulable-timeout"
	if timeout != f.UnschedulableTimeout {
		setting = fmt.Sprint(devicePatience, " times ", setting)
	}
	obstacle := "no node could hold that size for " + scalar.FormatDuration(timeout) + " (" + setting + ")"
	return explainWall(f.Round, f.Launched, obstacle+quoted(f.Wait.Message), "add larger nodes")
}

func explainShort(f Failure, timeout time.Duration) string {
	obstacle := fmt.Sprintf("the pods of the group %s were not all created within %s, as when a ResourceQuota cannot hold them", f.Wait.Short, scalar.FormatDuration(timeout))
	return explainWall(f.Round, f.Launched, obstacle, "raise the ResourceQuota")
}

const anyRetry = ". Any retry gives "

// explainLosses is for a job that runs on. next has the sizes of any retry.
func explainLosses(w workload.Workload, next memory.Sizes) string {
	var losses, sizes []string
	for _, set := range w.Sets {
		id := memory.ContainerID{Group: set.Name}
		size := set.Sizes()[id]
		if lost := w.Losses[set.Name]; lost > 0 {
			losses = append(losses, fmt.Sprintf("%s at %s, %s", set.Name, size, count(lost, "time")))
		}
		if next[id].Bytes() > size.Bytes() {
			sizes = append(sizes, set.Name+" "+next[id].String())
		}
	}
	words := "The job runs on, but its pods run out of memory: " + strings.Join(losses, "; ")
	if len(sizes) > 0 {
		words += anyRetry + strings.Join(sizes, " and ")
	}
	return words
}

func explainStarved(wait wall.Wait) string {
	return "The pod is stuck in ContainerCreating: its memory limit of " + wait.Starved + " is too small for the container runtime to set it up. " +
		"Declare at least 32Mi, and check the unit: 512 is bytes and 512m is half a byte, so write 512Mi"
}

// explainStart is empty for the declared size. grounds may be nil.
func explainStart(launched workload.Launched, grounds func() string) string {
	switch {
	case !launched.Chosen() || launched.Origin == workload.Declared:
		return ""
	case launched.Origin == workload.Recovered:
		return fmt.Sprintf("Starting with %s, above the size that was killed in the recovered execution", launched.Sizes)
	case launched.Origin == workload.Learnt && grounds != nil:
		size := launched.Sizes[memory.Primary]
		words := size.String()
		if size != memory.Scale(launched.Declared, size.Limit) && size.Request > 0 {
			words = "a request of " + idl.FormatMemory(size.Request) + " and a limit of " + words
		}
		return fmt.Sprintf("Starting with %s, learnt from %s, for %s", words, count(launched.Runs, "run"), grounds())
	case launched.OOMs == 0:
		return fmt.Sprintf("Starting with %s, since an earlier attempt was resized in place", launched.Sizes)
	default:
		return fmt.Sprintf("Starting with %s, grown after %s", launched.Sizes, count(int(launched.OOMs), "OOM"))
	}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
