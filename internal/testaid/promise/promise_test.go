package promise_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flytestdlib/logger"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/engine/workload"
	"github.com/flyte-oom/flyte-oom/internal/testaid/promise"
)

var (
	draws = flag.Uint64("draws", 20_000, "how many draws to play")
	first = flag.Uint64("first", 0, "the first seed")
)

func TestMain(m *testing.M) {
	if err := logger.SetConfig(&logger.Config{Level: logger.ErrorLevel}); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// plays has the last two only in a draw with Resize.
type plays struct{ stock, off, learning, resizing, both promise.Result }

func play(t *testing.T, draw promise.Draw, tamper promise.Tamper) plays {
	under := func(policy string, tamper promise.Tamper) promise.Result {
		result, err := promise.Play(draw, policy, tamper)
		require.NoError(t, err)
		return result
	}
	played := plays{
		stock: under("", nil), off: under(draw.Policy, tamper), learning: under(draw.Policy+","+draw.Learn, tamper),
	}
	if draw.Resize {
		played.resizing, played.both = under(draw.Policy+",resize=true", tamper),
			under(draw.Policy+",resize=true,"+draw.Learn, tamper)
	}
	return played
}

// breach names the part of the promise that the plays break, or returns "".
func (p plays) breach(draw promise.Draw) string {
	stockFinishes := p.stock.End == promise.Succeeded && !variesAndLacksTwoThings(draw)
	if stockFinishes && p.off.End != promise.Succeeded && !strings.Contains(draw.Policy, "only-oom=true") {
		return "a policy lost a run that stock finishes"
	}
	// With a need that varies, a smaller start has more steps to the ceiling, and so more chances to be lucky.
	owed := p.off.End == promise.Succeeded && (stockFinishes || len(draw.Shares) == 0)
	if owed && p.learning.End != promise.Succeeded {
		return "learning lost a run that learn=off finishes"
	}
	if draw.Learn == "learn=request" && len(draw.History) == 0 && !slices.Equal(limits(p.off), limits(p.learning)) {
		return "a pod with its declared size was not settled as with learn=off"
	}
	// A wrong guess can pay for a mishap with an OOM retry. A pod that a resize has taken further may have no such luck.
	owed = owed && (p.stock.End == promise.Succeeded || !invitesAWrongGuess(draw))
	if draw.Resize && owed && (p.resizing.End != promise.Succeeded || p.both.End != promise.Succeeded) {
		return "resizing lost a run that resize=false finishes"
	}
	disk := sizing.Primary.Of(sizing.Disk)
	if draw.Task.Place == promise.Job {
		disk.Group = "worker"
	}
	for _, result := range []promise.Result{p.off, p.learning, p.resizing, p.both} {
		if result.Largest > max(result.Ceiling, draw.Task.Declared.Limit) {
			return "a resize passed the ceiling"
		}
		if result.End == promise.Panicked {
			return "a map could not store an element's attempt"
		}
		if result.End == promise.Stuck && p.stock.End != promise.Stuck && draw.Cluster.UnschedulableTimeout > 0 {
			return "a run waits for ever that stock ends"
		}
		if result.Slip != "" {
			return result.Slip
		}
		for i, pod := range result.Pods {
			switch limit := pod.Sizes[sizing.Primary].Limit; {
			case passesTheCeiling(draw, pod.Sizes, result):
				return "a container passed the ceiling"
			case draw.Learn == "learn=request" && limit > 0 && limit < draw.Task.Declared.Limit:
				return "learn=request lowered a limit"
			case draw.Task.DiskNeed <= draw.Task.Disk.Limit && pod.Sizes[disk].Limit != draw.Task.Disk.Limit:
				return "a disk limit that was enough has changed"
			case pod.Variant == workload.LowerLimit && i > 0:
				return "a retry was below the declared size"
			case i > 0 && result.Largest == 0 && result.Pods[i-1].Variant == workload.LowerLimit && limit > draw.Task.Declared.Limit:
				return "growth passed over the declared size"
			}
		}
	}
	return ""
}

func limits(result promise.Result) (all []int64) {
	for _, pod := range result.Pods {
		all = append(all, pod.Sizes[sizing.Primary].Limit)
	}
	return all
}

func passesTheCeiling(draw promise.Draw, sizes sizing.Sizes, result promise.Result) bool {
	for id, size := range sizes {
		declared, ceiling := draw.Task.Declared.Limit, result.Ceiling
		if id.Resource == sizing.Disk {
			declared, ceiling = draw.Task.Disk.Limit, result.DiskCeiling
		} else if id.Name != "" || id.Group == "master" {
			declared = promise.SidecarSize
		}
		if max(size.Request, size.Limit) > max(ceiling, declared) {
			return true
		}
	}
	return false
}

// variesAndLacksTwoThings is a task that growth can take past a shortage that Flyte retries, to one that it does not.
// On Flyte alone the first hides the second until an attempt is lucky.
func variesAndLacksTwoThings(draw promise.Draw) bool {
	task := draw.Task
	lacks := []bool{
		task.Need > task.Declared.Limit, task.SidecarNeed > promise.SidecarSize,
		task.Disk.Limit > 0 && task.DiskNeed > task.Disk.Limit,
	}
	return len(draw.Shares) > 0 && len(slices.DeleteFunc(lacks, func(it bool) bool { return !it })) > 1
}

func invitesAWrongGuess(draw promise.Draw) bool {
	return slices.Contains(draw.Mishaps, promise.Eviction) || slices.Contains(draw.Mishaps, promise.NodeKill) ||
		(slices.Contains(draw.Mishaps, promise.Sigkill) && strings.Contains(draw.Policy, "sigkill=true")) ||
		(slices.Contains(draw.Mishaps, promise.SidecarRestart) && draw.Task.SidecarNeed > 0)
}

func TestNoPolicyCostsARun(t *testing.T) {
	tally, breaches := map[string]int{}, 0
	for seed := *first; seed < *first+*draws; seed++ {
		draw := promise.NewDraw(seed)
		played := play(t, draw, nil)
		if breach := played.breach(draw); breach != "" {
			t.Errorf("seed %d: %s\n%+v\nstock: %s\nlearn=off: %s\nlearning: %s\nresizing: %s\nboth: %s", seed, breach, draw,
				story(played.stock), story(played.off), story(played.learning), story(played.resizing), story(played.both))
			breaches++
			require.Less(t, breaches, 20)
		}
		for what, happened := range map[string]bool{
			"stock finishes":   played.stock.End == promise.Succeeded,
			"a policy rescues": played.stock.End != promise.Succeeded && played.off.End == promise.Succeeded,
			"a learnt size fails": played.off.End == promise.Succeeded &&
				strings.Contains(story(played.learning), "at no cost"),
			"a resize spares an attempt": played.resizing.End == promise.Succeeded &&
				len(played.resizing.Pods) < len(played.off.Pods),
			"a full disk is rescued": played.off.End == promise.Succeeded &&
				strings.Contains(story(played.off), "Out of disk"),
			"a request is lowered in place": played.learning.Lowered > 0,
			"a size is refused":             strings.Contains(story(played.off), "the retry needs"),
			"a size is taken back":          strings.Contains(story(played.learning), "Retrying as declared"),
		} {
			if happened {
				tally[what]++
			}
		}
	}
	t.Log(tally)
	assert.Len(t, tally, 8)
	for what, count := range tally {
		assert.Greater(t, count, int(*draws)/100, "too few draws in which %s", what)
	}
}

func story(result promise.Result) string {
	return strings.Join(slices.Concat([]string{fmt.Sprint(result.End)}, result.Story), "\n    ")
}
