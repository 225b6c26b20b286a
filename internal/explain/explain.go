// Package explain gives the decision for a pod in a file, from the same code that propeller runs.
package explain

import (
	"slices"
	"strings"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
	"github.com/flyte-oom/flyte-oom/internal/decision/stamp"
	"github.com/flyte-oom/flyte-oom/internal/decision/verdict"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/sizing"
)

// Explanation is the output of flyte-oom explain.
type Explanation struct {
	Action     sizing.Action `json:"action"`
	Reason     string        `json:"reason"`
	Containers []Container   `json:"containers"`
}

// Container is one that grows, with its next size.
type Container struct {
	Name    string `json:"name"`
	Request string `json:"request,omitempty"`
	Limit   string `json:"limit,omitempty"`
}

// Explain decides for a task that has retries left. taskError may be nil.
func Explain(pod *v1.Pod, taskError *core.ExecutionError, policy *idl.Policy, ceiling sizing.Ceiling) Explanation {
	attempt := diagnose.Attempt{Pod: pod, Primary: primary(pod), Error: taskError}
	var decision sizing.Decision
	switch {
	case !idl.Enabled(policy):
		decision = sizing.Decision{Action: sizing.Keep, Reason: "the policy is switched off"}
	case !diagnose.Failed(attempt) && pod.Status.Phase == v1.PodSucceeded:
		decision = sizing.Decision{Action: sizing.Keep, Reason: "the pod succeeded; if the task raised an exception, pass its error.pb with --error"}
	case !diagnose.Failed(attempt):
		decision = sizing.Decision{Action: sizing.Keep, Reason: "the attempt has not failed"}
	default:
		outcome := verdict.Judge(verdict.Failure{
			Attempt:   facts.Attempt{Policy: policy, Ceiling: ceiling, Terms: facts.Endless},
			Launched:  facts.Launched{Stamp: facts.Stamp{Origin: facts.Declared}, Sizes: stamp.Sizes("", attempt.Primary, &pod.Spec)},
			Diagnosis: diagnose.Diagnose(attempt, policy),
		})
		decision = sizing.Decision{Action: outcome.Action, Reason: strings.TrimPrefix(outcome.Reason, verdict.Unchanged), Growths: outcome.Growths}
	}
	explanation := Explanation{Action: decision.Action, Reason: decision.Reason, Containers: []Container{}}
	for _, growth := range decision.Growths {
		explanation.Containers = append(explanation.Containers, Container{
			Name: growth.Name, Request: idl.FormatMemory(growth.Next.Request), Limit: idl.FormatMemory(growth.Next.Limit),
		})
	}
	return explanation
}

// primary has only the pod to go by. With no annotation, Flyte names the container after the pod, and
// flytekit's pod templates call it "primary".
func primary(pod *v1.Pod) string {
	for _, name := range []string{pod.Annotations["primary_container_name"], pod.Name, "primary"} {
		if slices.ContainsFunc(pod.Spec.Containers, func(c v1.Container) bool { return c.Name == name }) {
			return name
		}
	}
	return pod.Spec.Containers[0].Name
}
