package propeller

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/plugin"
	"github.com/flyte-oom/flyte-oom/plugin/flytek8s"
)

// thirdParty sizes its own pod and derives a heap from the size, as the example in package plugin does.
type thirdParty struct {
	k8s.Plugin
	confs []plugin.OnOOMConf
}

func (p *thirdParty) BuildResource(ctx context.Context, task core.TaskExecutionContext) (client.Object, error) {
	object, err := p.Plugin.BuildResource(ctx, task)
	if conf, ok := plugin.OnOOMConfFrom(task); ok && err == nil {
		p.confs = append(p.confs, conf)
		container := &object.(*v1.Pod).Spec.Containers[0]
		container.Resources = flytek8s.ApplyToResources(conf, plugin.ContainerID{}, container.Resources)
		container.Command = []string{"-Xmx" + plugin.SizeOf(container.Resources).String()}
	}
	return object, err
}

func (p *thirdParty) OnAbort(context.Context, core.TaskExecutionContext, client.Object) (k8s.AbortBehavior, error) {
	return k8s.AbortBehavior{}, assert.AnError
}

func thirdPartyRig(t *testing.T) (*rig, *thirdParty) {
	entry := podPlugin()
	theirs := &thirdParty{Plugin: entry.Plugin}
	entry.ID, entry.Plugin = "theirs", theirs
	return rigFor(t, Wrap(entry)), theirs
}

// killed takes a task through an attempt that runs out of memory, and starts the next.
func (r *rig) killed(task *fakeTask) *fakeTask {
	r.round(task)
	r.setPod(task, v1.PodFailed, exited(137, "OOMKilled"))
	r.round(task)
	r.retry(task)
	return task
}

func TestAWrappedPluginGetsItsConfThroughFlytesManager(t *testing.T) {
	r, theirs := thirdPartyRig(t)
	assert.Equal(t, "theirs", r.plugin.GetID())

	r.round(r.task("", false))
	require.Empty(t, theirs.confs, "a task with no policy has no conf")

	task := r.killed(r.task("factor=3,limit=1Gi,exceptions=TooBig", false))
	require.Len(t, theirs.confs, 1, "a declared pod is built once")
	r.round(task)
	conf := theirs.confs[len(theirs.confs)-1]
	assert.Equal(t, "3 1Gi [TooBig] 1",
		fmt.Sprint(conf.Factor, " ", conf.Limit.String(), " ", conf.Exceptions, " ", conf.OOMCount))
	assert.Equal(t, map[plugin.ContainerID]plugin.Size{{}: {Request: 300 << 20, Limit: 300 << 20}}, conf.Sizes)
	assert.Equal(t, conf.Sizes[plugin.ContainerID{}], plugin.SizeOf(r.container(task).Resources))
	assert.ErrorIs(t, r.plugin.Abort(t.Context(), task), assert.AnError, "its abort override is forwarded")
}

func TestAPluginThatSizesItsOwnPodLosesNothing(t *testing.T) {
	r, _ := thirdPartyRig(t)
	start := func(task *fakeTask) string {
		report := reportIn(r.round(task))
		return fmt.Sprint(report.Origin, " ", report.Memory, " ", r.container(task).Command)
	}
	assert.Equal(t, "grown 200Mi [-Xmx200Mi]", start(r.killed(r.task("learn=raise", false))))
	assert.Equal(t, "learnt 200Mi [-Xmx200Mi]", start(r.task("learn=raise", false)))

	recovered := r.task("factor=2", false)
	recovered.annotations = map[string]string{idl.KilledAtKey: `{"task":{"n0":{"":"400Mi"}}}`}
	assert.Equal(t, "recovered 800Mi [-Xmx800Mi]", start(recovered))

	walled := r.killed(r.task("factor=2", false))
	r.kube.admit = func(pod *v1.Pod) error {
		if plugin.SizeOf(pod.Spec.Containers[0].Resources).Limit <= 100<<20 {
			return nil
		}
		return apierrors.NewForbidden(v1.Resource("pods"), "",
			errors.New("maximum memory usage per Container is 100Mi, but limit is 200Mi"))
	}
	phase := r.round(walled)
	assert.Equal(t, core.PhaseRetryableFailure, phase.Phase())
	assert.Contains(t, phase.Err().GetMessage(), "a LimitRange refuses that size")
}

func TestARefusalThatTheDeclaredPodMeetsTooIsFlytes(t *testing.T) {
	r := oomRig(t)
	grown := r.killed(r.task("factor=2", false))
	r.kube.admit = func(*v1.Pod) error {
		return apierrors.NewForbidden(v1.Resource("pods"), "", errors.New(`serviceaccount "x" not found`))
	}
	want := r.round(r.task("", false))
	phase := r.round(grown)
	assert.Equal(t, want.Phase(), phase.Phase())
	assert.Equal(t, want.Err().GetCode(), phase.Err().GetCode())
}

func TestWrapRefusesAPluginThatBuildsNoPod(t *testing.T) {
	entry := podPlugin()
	entry.ResourceToWatch = &v1.ConfigMap{}
	_, err := Wrap(entry).LoadPlugin(t.Context(), fakeSetup{})
	assert.ErrorContains(t, err, "use WrapJob")
}

type remoteKind struct{ JobKind }

func (remoteKind) Abstain() string { return "it runs elsewhere" }

func TestAKindThatAbstainsIsStockWithANote(t *testing.T) {
	r := rigFor(t, WrapJob(podPlugin(), remoteKind{}))
	assert.Empty(t, r.round(r.task("", false)).Info().AdditionalReasons)
	task := r.task("retries=3", false)
	reasons := r.round(task).Info().AdditionalReasons
	require.Len(t, reasons, 1)
	assert.Equal(t, "the OOM policy has no effect, since it runs elsewhere", reasons[0].Reason)
	r.round(r.killed(task))
	assert.Equal(t, "100Mi", plugin.SizeOf(r.container(task).Resources).String())
}
