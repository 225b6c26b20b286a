package plan

import (
	"math"
	"slices"

	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/wall"
	"github.com/flyte-oom/flyte-oom/plugin"
)

// mostRefusals bounds the pods that one round offers to the API server.
const mostRefusals = 8

// AfterRefusal returns the launch to try next, once the API server has refused a plan for good. That costs
// no attempt, since nothing was created. It reports false if nothing is left to try.
func AfterRefusal(l Launch, refused Plan, refusal wall.Refusal) (Launch, bool) {
	if refused.Origin == facts.Declared || len(l.notes) >= mostRefusals {
		return l, false
	}
	note := "the cluster refused " + refused.Sizes.String() + ", so the task "
	if refused.FreeTry() {
		l.learntRefused, note = true, note+"starts as declared"
	} else if clipped, ok := l.clip(refused.Sizes, refusal); ok && len(l.Record.Carried) == 0 {
		l.admitted, note = clipped, note+"gets the most that it allows"
	} else if l.Record.HasWayBack() {
		l.Record, l.admitted, note = l.Record.FallenBack(), nil, note+"goes back to the size that it had"
	} else {
		return l, false
	}
	l.notes = append(slices.Clip(l.notes), note)
	return l, true
}

// clip shrinks the containers that grew last to the maximum that the refusal names. It reports false
// unless each of them stays above the size that killed it.
func (l Launch) clip(sizes facts.Sizes, refusal wall.Refusal) (facts.Sizes, bool) {
	died := l.Record.Died
	if len(l.Record.Sizes) == 0 {
		died = l.killedBefore()
	}
	// The other groups of a job are in other pods.
	ids := slices.DeleteFunc(died.IDs(), func(id plugin.ContainerID) bool { return refusal.Group != "" && id.Group != refusal.Group })
	clipped, changed := l.admitted, false
	for i, id := range ids {
		size := sizes[id]
		current := size.Limit
		if refusal.OfRequest {
			current = size.Request
		}
		most := refusal.Most
		if refusal.Asked > 0 {
			// They share the pod's excess, and the first ones take what does not divide.
			most = current - (refusal.Asked-refusal.Most+int64(len(ids)-1-i))/int64(len(ids))
		}
		if refusal.Most == 0 || most >= current {
			continue
		}
		if most <= 0 {
			return nil, false
		}
		if refusal.OfRequest {
			// The limit keeps its share. One that grew alone would get around the quota.
			size = plugin.Size{Request: most, Limit: int64(math.Round(float64(size.Limit) / float64(current) * float64(most)))}
		} else {
			size = plugin.Size{Request: min(size.Request, most), Limit: most}
		}
		if size.Bytes() <= died[id].Bytes() || size.Request < l.Declared[id].Request {
			return nil, false
		}
		clipped, changed = clipped.With(id, size), true
	}
	return clipped, changed
}
