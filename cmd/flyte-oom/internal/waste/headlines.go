package waste

import (
	"math"

	"k8s.io/utils/ptr"
)

// Headline is one of the figures that a report begins with.
type Headline struct{ Label, Figure, Unit, Remark string }

// Headlines says what the plugin has done, and then what is left to do.
func (r Report) Headlines() (all []Headline) {
	total, enforced := r.Total, r.Total.Enforced
	u := unitFor(orZero(total.Held))
	hours := func(label string, amount *float64, remark string) {
		if cost := r.priced(amount); cost != nil {
			remark = r.money(cost) + ", " + remark
		}
		all = append(all, Headline{label, u.Of(amount), u.Name, remark})
	}
	failed := english.Sprintf("%d that the plugin handled still failed for memory", enforced.FailedForMemory)
	if others := total.FailedForMemory - enforced.FailedForMemory; others > 0 {
		failed += english.Sprintf(", and %d that it did not handle", others)
	}
	if enforced.Runs == 0 {
		all = append(all, Headline{"Failed for memory", english.Sprint(total.FailedForMemory),
			"of " + count(total.Runs, "run"), "the plugin enforced no policy"})
	} else {
		all = append(all,
			Headline{"Runs rescued", english.Sprint(enforced.Rescued), "of " + count(enforced.Runs, "run"), failed})
		if saved := enforced.SavedByLearning; orZero(saved) < 0 {
			hours("Added by learning", ptr.To(math.Abs(*saved)), "for tasks that declare too little")
		} else if saved != nil {
			hours("Saved by learning", saved, "against the declared sizes")
		}
		if saved := total.CPU.Saved; saved != nil {
			all = append(all, Headline{"CPU saved by learning", number(saved), "core-hours", "against the declared requests"})
		}
		hours("Added for rescues", ptr.To(orZero(enforced.AddedForRescues)), "against the declared sizes")
	}
	if total.Measured == 0 {
		hours("Waste left", total.Wasted, "no run has a peak, so only killed attempts count")
	} else {
		hours("Waste left", total.Wasted, english.Sprintf("in killed attempts, and above the peaks of %s of %d",
			count(total.Measured, "measured run"), total.Runs))
	}
	if orZero(total.Observed.WouldSave) > 0 {
		hours("Enforcing would save", total.Observed.WouldSave, "on the observed runs")
	}
	if orZero(total.CouldLearn.RequestSaves) > 0 {
		hours("Learning could save", total.CouldLearn.RequestSaves, "with learn=request")
	}
	return all
}
