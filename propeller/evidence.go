package propeller

import (
	"context"
	"slices"
	"strings"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/ioutils"
	"github.com/flyteorg/flyte/flytestdlib/logger"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
)

// diagnoseFailure examines an attempt whose resource has failed.
func (r *round) diagnoseFailure(ctx context.Context) diagnose.Diagnosis {
	if r.object == nil {
		return diagnose.Diagnosis{Disrupted: true, Reason: "the attempt was deleted from outside"}
	}
	pods := r.pods(ctx)
	diagnosis := r.diagnose(ctx, pods, nil)
	if len(diagnosis.Kills) > 0 || diagnosis.Disrupted || !slices.ContainsFunc(pods, mayHaveLeftErrorFile) {
		return diagnosis
	}
	errorFile, err := r.readErrorFile(ctx)
	if err != nil {
		logger.Warnf(ctx, "flyte-oom: cannot read the task's error file: %v", err)
		r.note("the task's error file could not be read, so only the pod was examined")
	}
	if errorFile == nil {
		return diagnosis
	}
	return r.diagnose(ctx, pods, errorFile)
}

// pods returns the attempt's pods, which for a job includes some that are gone.
func (r *round) pods(ctx context.Context) []diagnose.Attempt {
	if r.jobs != nil {
		return r.inGroups(append(r.jobs.failedPods(r.object), r.jobs.livePods(ctx, r.object)...))
	}
	if pod, ok := r.object.(*v1.Pod); ok {
		return []diagnose.Attempt{{Pod: pod, Primary: r.groups[0].Primary}}
	}
	return nil
}

func (r *round) diagnose(ctx context.Context, pods []diagnose.Attempt, errorFile *idlcore.ExecutionError) diagnose.Diagnosis {
	if r.jobs != nil || len(pods) != 1 {
		return r.diagnoseJob(ctx, pods, errorFile)
	}
	attempt := pods[0]
	attempt.Error = errorFile
	return diagnose.Diagnose(attempt, r.policy)
}

// mayHaveLeftErrorFile reports whether flytekit may have written an error file and then exited 1.
// Other failures are spared the read.
func mayHaveLeftErrorFile(attempt diagnose.Attempt) bool {
	for _, status := range attempt.Pod.Status.ContainerStatuses {
		if ended := status.State.Terminated; status.Name == attempt.Primary && ended != nil {
			if ended.ExitCode != 1 {
				return false
			}
			if strings.Contains(ended.Message, "Error Captured by Flyte") {
				return true
			}
		}
	}
	return slices.ContainsFunc(attempt.Pod.Spec.Containers, func(c v1.Container) bool {
		return c.Name == attempt.Primary &&
			(len(c.EnvFrom) > 0 || slices.ContainsFunc(c.Env, func(v v1.EnvVar) bool { return v.Name == "FLYTE_FAIL_ON_ERROR" }))
	})
}

// readErrorFile returns nil if there is none.
func (r *round) readErrorFile(ctx context.Context) (*idlcore.ExecutionError, error) {
	reader, err := ioutils.NewRemoteFileOutputReaderWithErrorAggregationStrategy(
		ctx, r.task.DataStore(), r.task.OutputWriter(), 0, r.properties.ErrorAggregationStrategy)
	if err != nil {
		return nil, err
	}
	if found, err := reader.IsError(ctx); err != nil || !found {
		return nil, err
	}
	content, err := reader.ReadError(ctx)
	return content.ExecutionError, err
}
