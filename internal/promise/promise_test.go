package promise_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/plan"
	"github.com/flyte-oom/flyte-oom/internal/decision/verdict"
	"github.com/flyte-oom/flyte-oom/internal/decision/wall"
	"github.com/flyte-oom/flyte-oom/internal/promise"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

var draws = flag.Uint64("draws", 20_000, "how many draws to play")

func TestMain(m *testing.M) {
	if err := logger.SetConfig(&logger.Config{Level: logger.ErrorLevel}); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// plays has the last two only in a draw with Resize.
type plays struct{ stock, off, learning, resizing, both promise.Result }

func play(t *testing.T, draw promise.Draw, rules promise.Rules) plays {
	under := func(policy string, rules promise.Rules) promise.Result {
		result, err := promise.Play(draw, policy, rules)
		require.NoError(t, err)
		return result
	}
	played := plays{stock: under("", promise.Production), off: under(draw.Policy, rules), learning: under(draw.Policy+","+draw.Learn, rules)}
	if draw.Resize {
		played.resizing, played.both = under(draw.Policy+",resize=true", rules), under(draw.Policy+",resize=true,"+draw.Learn, rules)
	}
	return played
}

// breach names the part of the promise that the plays break, or returns "".
func (p plays) breach(draw promise.Draw) string {
	if p.stock.End == promise.Succeeded && p.off.End != promise.Succeeded && !strings.Contains(draw.Policy, "only-oom=true") {
		return "a policy lost a run that stock finishes"
	}
	if p.off.End == promise.Succeeded && p.learning.End != promise.Succeeded {
		return "learning lost a run that learn=off finishes"
	}
	// A wrong guess can pay for a mishap with an OOM retry. A pod that a resize has taken further may have no such luck.
	owed := p.off.End == promise.Succeeded && (p.stock.End == promise.Succeeded || !invitesAWrongGuess(draw))
	if draw.Resize && owed && (p.resizing.End != promise.Succeeded || p.both.End != promise.Succeeded) {
		return "resizing lost a run that resize=false finishes"
	}
	for _, result := range []promise.Result{p.off, p.learning, p.resizing, p.both} {
		if result.Largest > max(result.Ceiling, draw.Task.Declared.Limit) {
			return "a resize passed the ceiling"
		}
		if result.End == promise.Panicked {
			return "an element's attempt counter overflowed"
		}
		for i, pod := range result.Pods {
			switch limit := pod.Sizes[facts.Primary].Limit; {
			case limit != draw.Task.Declared.Limit && limit > result.Ceiling:
				return "a pod passed the ceiling"
			case pod.BelowDeclared() && i > 0:
				return "a retry was below the declared size"
			case i > 0 && result.Largest == 0 && result.Pods[i-1].BelowDeclared() && limit > draw.Task.Declared.Limit:
				return "growth passed over the declared size"
			}
		}
	}
	return ""
}

func invitesAWrongGuess(draw promise.Draw) bool {
	return slices.Contains(draw.Mishaps, promise.Eviction) ||
		(slices.Contains(draw.Mishaps, promise.Sigkill) && strings.Contains(draw.Policy, "sigkill=true")) ||
		(slices.Contains(draw.Mishaps, promise.SidecarRestart) && draw.Task.SidecarNeed > 0)
}

func TestNoPolicyCostsARun(t *testing.T) {
	tally, breaches := map[string]int{}, 0
	for seed := range *draws {
		draw := promise.NewDraw(seed)
		played := play(t, draw, promise.Production)
		if breach := played.breach(draw); breach != "" {
			t.Errorf("seed %d: %s\n%+v\nstock: %s\nlearn=off: %s\nlearning: %s\nresizing: %s\nboth: %s", seed, breach, draw, story(played.stock), story(played.off), story(played.learning), story(played.resizing), story(played.both))
			breaches++
			require.Less(t, breaches, 5)
		}
		for what, happened := range map[string]bool{
			"stock finishes":             played.stock.End == promise.Succeeded,
			"a policy rescues":           played.stock.End != promise.Succeeded && played.off.End == promise.Succeeded,
			"a free try fails":           played.off.End == promise.Succeeded && strings.Contains(story(played.learning), "at no cost"),
			"a resize spares an attempt": played.resizing.End == promise.Succeeded && len(played.resizing.Pods) < len(played.off.Pods),
			"a wall is met":              strings.Contains(story(played.off), "the retry needs"),
			"a size is taken back":       strings.Contains(story(played.learning), "has not started"),
		} {
			if happened {
				tally[what]++
			}
		}
	}
	t.Log(tally)
	assert.Len(t, tally, 6)
	for what, count := range tally {
		assert.Greater(t, count, int(*draws)/100, "too few draws in which %s", what)
	}
}

func story(result promise.Result) string {
	return strings.Join(slices.Concat([]string{fmt.Sprint(result.End)}, result.Story), "\n    ")
}

func judging(change func(verdict.Failure, *verdict.Outcome)) promise.Rules {
	rules := promise.Production
	rules.Judge = func(f verdict.Failure) verdict.Outcome {
		outcome := verdict.Judge(f)
		if outcome.Record != nil {
			change(f, &outcome)
		}
		return outcome
	}
	return rules
}

func with(change func(*promise.Rules)) promise.Rules {
	rules := promise.Production
	change(&rules)
	return rules
}

func TestTheDrawsNoticeEachMissingRule(t *testing.T) {
	doubled := func(f verdict.Failure, o *verdict.Outcome) {
		size := f.Launched.Sizes[facts.Primary]
		o.Record.Sizes = o.Record.Sizes.With(facts.Primary, sizing.Resize(f.Launched.Declared, 2*size.Limit))
	}
	for rule, broken := range map[string]promise.Rules{
		"a free try costs no retry": with(func(r *promise.Rules) {
			r.Grant = func(a facts.Attempt, l facts.Launched, w wall.Wait) facts.Allowance {
				a.Record.Paid.FreeTries = nil
				return plan.Grant(a, l, w)
			}
		}),
		"a free try costs no time": judging(func(f verdict.Failure, o *verdict.Outcome) {
			if f.Launched.FreeTry() {
				o.Record.Paid.Time = 0
			}
		}),
		"waiting at our size costs no time": with(func(r *promise.Rules) {
			r.Grant = func(a facts.Attempt, l facts.Launched, w wall.Wait) facts.Allowance {
				granted := plan.Grant(a, l, w)
				granted.Timeout = a.Terms.Timeout
				return granted
			}
		}),
		"any failure below the declared size is retried": judging(func(f verdict.Failure, o *verdict.Outcome) {
			if f.Launched.BelowDeclared() && len(o.Kills) == 0 {
				o.Verdict = nil
			}
		}),
		"growth stops at the declared size": judging(func(f verdict.Failure, o *verdict.Outcome) {
			if f.Launched.BelowDeclared() && len(o.Kills) > 0 {
				doubled(f, o)
			}
		}),
		"one try below the declared size": with(func(r *promise.Rules) {
			r.Start = func(l plan.Launch) plan.Plan {
				if len(l.Record.Paid.FreeTries) == 1 && l.Number == 1 {
					l.Number, l.Record = 0, facts.Record{}
				}
				return plan.Start(l)
			}
		}),
		"no wall below the declared size": with(func(r *promise.Rules) {
			r.Unfinished = func(a facts.Attempt, l facts.Launched, w wall.Wait) (verdict.Outcome, time.Duration) {
				if l.BelowDeclared() {
					l.Declared.Limit, l.Origin = 0, facts.Grown
				}
				return verdict.Unfinished(a, l, w)
			}
		}),
		"no stop below the declared size": judging(func(f verdict.Failure, o *verdict.Outcome) {
			if f.Launched.BelowDeclared() && f.Launched.Sizes[facts.Primary].Limit >= f.Ceiling.Bytes {
				o.Verdict.Retry = false
			}
		}),
		"a larger learnt start rejoins the sizes of learn=off": judging(func(f verdict.Failure, o *verdict.Outcome) {
			if f.Launched.FreeTry() && !f.Launched.BelowDeclared() && len(o.Growths) > 0 {
				doubled(f, o)
			}
		}),
		"a system retry where stock spends one": judging(func(_ verdict.Failure, o *verdict.Outcome) {
			if o.Verdict != nil {
				o.Verdict.Err.Kind = core.ExecutionError_USER
			}
		}),
		"a pending learnt start falls back": with(func(r *promise.Rules) {
			r.Unfinished = func(a facts.Attempt, l facts.Launched, w wall.Wait) (verdict.Outcome, time.Duration) {
				if l.Origin == facts.Learnt && w.Started.IsZero() {
					return verdict.Outcome{}, 0
				}
				return verdict.Unfinished(a, l, w)
			}
		}),
		"a guess keeps a way back": judging(func(_ verdict.Failure, o *verdict.Outcome) { o.Record.Fallback = nil }),
		"a kill that was survived proves nothing": with(func(r *promise.Rules) {
			r.Judge = func(f verdict.Failure) verdict.Outcome {
				for i := range f.Diagnosis.Kills {
					f.Diagnosis.Kills[i].Survived = false
				}
				return verdict.Judge(f)
			}
		}),
		"an element's counter is respected": with(func(r *promise.Rules) {
			r.Judge = func(f verdict.Failure) verdict.Outcome {
				f.Terms.Spare = facts.Unlimited
				return verdict.Judge(f)
			}
			r.Grant = func(a facts.Attempt, l facts.Launched, w wall.Wait) facts.Allowance {
				a.Terms.Spare = facts.Unlimited
				return plan.Grant(a, l, w)
			}
		}),
		"only the kernel proves a resized container too small": with(func(r *promise.Rules) {
			r.Judge = func(f verdict.Failure) verdict.Outcome {
				f.Launched.Began = nil
				return verdict.Judge(f)
			}
		}),
		"the ceiling holds": with(func(r *promise.Rules) {
			r.Start = func(l plan.Launch) plan.Plan {
				l.Ceiling.Bytes *= 2
				return plan.Start(l)
			}
		}),
	} {
		breach, seed := "", uint64(0)
		for ; breach == "" && seed < *draws; seed++ {
			draw := promise.NewDraw(seed)
			breach = play(t, draw, broken).breach(draw)
		}
		assert.NotEmpty(t, breach, rule)
		t.Logf("without %q: draw %d: %s", rule, seed, breach)
	}
}
