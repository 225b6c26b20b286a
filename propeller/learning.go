package propeller

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"sync"
	"time"

	controllerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	v1 "k8s.io/api/core/v1"

	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
	"github.com/flyte-oom/flyte-oom/propeller/internal/history"
)

// histories opens the history on first use, since only a task's context has the metadata store.
type histories struct {
	// lifetime ends when propeller does.
	lifetime context.Context
	ttl      time.Duration

	once   sync.Once
	opened *history.History
}

func (h *histories) open(ctx context.Context, store *storage.DataStore) *history.History {
	h.once.Do(func() {
		root := strings.TrimSuffix(store.GetBaseContainerFQN(ctx).String(), "/")
		if prefix := strings.Trim(controllerconfig.GetConfig().MetadataPrefix, "/"); prefix != "" {
			root += "/" + prefix
		}
		h.opened = history.New(h.lifetime, store, storage.DataReference(root+"/flyte-oom/history"), h.ttl)
	})
	return h.opened
}

func (r *round) wantsToLearn() bool {
	return r.policy.GetLearn() == flyteoomv1.Learn_LEARN_RAISE || r.fits()
}

func (r *round) fits() bool { return r.policy.GetLearn() == flyteoomv1.Learn_LEARN_FIT }

// learns reports whether learning applies to a task with this declared size, and notes why not.
func (r *round) learns(declared plugin.Size) bool {
	switch {
	case !r.wantsToLearn():
	case r.histories == nil:
		r.note("learn does not apply to tasks of the plugin " + r.id + ", so they start as declared")
	case declared.Limit == 0:
		r.note("learn needs a memory limit on the primary container, so the task starts as declared")
	default:
		return true
	}
	return false
}

// mayStartBelowDeclared holds for a first attempt and for the OOM retries that follow it, as long as
// a retry is to spare. After any other failure, a timeout included, the declared size is the floor.
func (r *round) mayStartBelowDeclared() bool {
	afterOOM := r.record.GetOomCount() > 0 && r.record.GetLastAttempt()+1 == r.attempt() && len(r.record.GetSizes()) > 0 &&
		r.record.GetOomCount() == r.attempt()
	return r.fits() && r.histories != nil && retriesLeft(r.node) > 0 && (r.attempt() == 0 || afterOOM)
}

func (r *round) belowDeclared() bool {
	return r.primarySize().Bytes() < r.stamp().declared
}

func (r *round) historyKey(declared int64) history.Key {
	return history.Key{Project: r.scope.Project, Domain: r.scope.Domain, Task: r.template.GetId().GetName(), Declared: declared}
}

// learner also returns the number of runs that it knows.
func (r *round) learner(ctx context.Context, declared int64) (learner sizing.Learner, runs int) {
	learner = sizing.Learner{Declared: declared, Fit: r.fits()}
	for _, entry := range r.histories.open(ctx, r.task.DataStore()).Get(ctx, r.historyKey(declared)) {
		learner.History = append(learner.History, sizing.Observation{Outcome: entry.Outcome, Size: entry.Size, Peak: entry.Peak})
		if !entry.Retry {
			runs++
		}
	}
	return learner, max(runs, min(len(learner.History), 1))
}

// addLearnt sizes the primary container from its history. It returns the number of runs behind that
// size, or zero if it changed nothing.
func (r *round) addLearnt(ctx context.Context, conf plugin.OnOOMConf, declared plugin.Size) int {
	learner, runs := r.learner(ctx, declared.Limit)
	start := min(learner.Start(), max(r.ceiling().Bytes, declared.Limit))
	recovered, isRecovered := conf.Sizes[plugin.ContainerID{}]
	if start == declared.Limit || (isRecovered && start <= recovered.Bytes()) {
		return 0
	}
	conf.Sizes[plugin.ContainerID{}] = sizing.Resize(declared, start)
	return runs
}

func (r *round) learnFromFailure(ctx context.Context, diagnosis diagnose.Diagnosis) {
	if diagnosis.Disrupted {
		return
	}
	for _, kill := range diagnosis.Kills {
		if kill.ID == (plugin.ContainerID{}) && kill.Evidence.Conclusive() {
			r.remember(ctx, sizing.Killed, 0)
			return
		}
	}
	if r.belowDeclared() && (len(diagnosis.Kills) == 0 || diagnosis.Kills[0].ID == plugin.ContainerID{}) {
		r.remember(ctx, sizing.Suspect, 0)
	}
}

// learnFromExit notes a pod that exited cleanly, with or without the task's outputs.
func (r *round) learnFromExit(ctx context.Context, wroteOutputs bool) {
	pod, ok := r.object.(*v1.Pod)
	if !ok {
		return
	}
	switch peak := diagnose.Peak(pod, r.groups[0].Primary); {
	case !wroteOutputs && r.belowDeclared():
		r.remember(ctx, sizing.Suspect, 0)
	case wroteOutputs && (peak > 0 || r.stamp().origin != originGuessed):
		r.remember(ctx, sizing.Succeeded, peak)
	}
}

func (r *round) remember(ctx context.Context, outcome sizing.Outcome, peak int64) {
	declared := r.stamp().declared
	if declared <= 0 || !r.acts() || !r.wantsToLearn() || r.histories == nil {
		return
	}
	// The task reports its own peak, and pages that its processes share count more than once.
	size, ceiling := r.primarySize().Bytes(), r.ceiling().Bytes
	if peak = min(peak, size); size > ceiling && (peak == 0 || peak > ceiling) {
		return
	}
	id := sha256.Sum256([]byte(r.objectID()))
	r.histories.open(ctx, r.task.DataStore()).Add(r.historyKey(declared), history.Entry{
		ID: hex.EncodeToString(id[:6]), Outcome: outcome, Size: min(size, ceiling), Peak: peak, Retry: r.attempt() > 0,
	})
}

// objectID is the same in every round of one attempt.
func (r *round) objectID() string {
	id := r.task.TaskExecutionMetadata().GetNamespace() + "/" + r.task.TaskExecutionMetadata().GetTaskExecutionID().GetGeneratedName()
	if r.object != nil {
		id += "/" + string(r.object.GetUID())
	}
	return id
}
