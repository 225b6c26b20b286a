package propeller

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	idlcore "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/io"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/ioutils"
	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/executors"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/handler"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/interfaces"
	"github.com/flyteorg/flyte/flytestdlib/bitarray"
	"github.com/flyteorg/flyte/flytestdlib/promutils"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// These fakes are as cheap as what they replace. A mock's overhead would hide ours in the benchmark.

// fakeKube answers as the informer cache does, and counts its calls.
type fakeKube struct {
	client.Client
	pods  map[string]*v1.Pod
	calls int
	// send, if set, takes a new pod over the network.
	send func([]byte) error
	// admit, if set, can refuse a new pod.
	admit   func(*v1.Pod) error
	resizes fakeResizes
}

// fakeResizes counts the calls to the subresource, and answers each with err.
type fakeResizes struct {
	client.SubResourceClient
	calls int
	err   error
}

func (k *fakeKube) SubResource(string) client.SubResourceClient { return &k.resizes }

func (r *fakeResizes) Patch(context.Context, client.Object, client.Patch, ...client.SubResourcePatchOption) error {
	r.calls++
	return r.err
}

func (k *fakeKube) GetClient() client.Client { return k }
func (k *fakeKube) GetCache() cache.Cache    { return idleCache{} }

func (k *fakeKube) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	if k.calls++; k.pods[key.Name] == nil {
		return apierrors.NewNotFound(v1.Resource("pods"), key.Name)
	}
	k.pods[key.Name].DeepCopyInto(object.(*v1.Pod))
	return nil
}

func (k *fakeKube) Create(_ context.Context, object client.Object, options ...client.CreateOption) error {
	if slices.Contains(options, client.CreateOption(client.DryRunAll)) { // It may come from the background.
		if k.admit == nil {
			return nil
		}
		return k.admit(object.(*v1.Pod))
	}
	if k.calls++; k.pods[object.GetName()] != nil {
		return apierrors.NewAlreadyExists(v1.Resource("pods"), object.GetName())
	}
	if k.admit != nil {
		if err := k.admit(object.(*v1.Pod)); err != nil {
			return err
		}
	}
	// A real client sends the pod and decodes the answer.
	object.SetCreationTimestamp(metav1.NewTime(time.Now().Add(time.Second)))
	object.SetUID(types.UID(strconv.Itoa(k.calls)))
	wire, err := json.Marshal(object)
	k.pods[object.GetName()] = &v1.Pod{}
	if k.send != nil {
		err = errors.Join(err, k.send(wire))
	}
	return errors.Join(err, json.Unmarshal(wire, k.pods[object.GetName()]))
}

func (k *fakeKube) Delete(_ context.Context, object client.Object, _ ...client.DeleteOption) error {
	k.calls++
	delete(k.pods, object.GetName())
	return nil
}

type idleCache struct{ cache.Cache }

func (idleCache) WaitForCacheSync(context.Context) bool { return true }

func (idleCache) List(context.Context, client.ObjectList, ...client.ListOption) error { return nil }

func (idleCache) GetInformer(context.Context, client.Object, ...cache.InformerGetOption) (cache.Informer, error) {
	return toolscache.NewSharedIndexInformer(nil, &v1.Pod{}, 0, nil), nil
}

type fakeSetup struct {
	core.SetupContext
	kube  *fakeKube
	scope promutils.Scope
}

func (s fakeSetup) KubeClient() core.KubeClient   { return s.kube }
func (s fakeSetup) MetricsScope() promutils.Scope { return s.scope }
func (s fakeSetup) OwnerKind() string             { return "FlyteWorkflow" }
func (s fakeSetup) EnqueueOwner() core.EnqueueOwner {
	return func(types.NamespacedName) error { return nil }
}

// fakeTask is propeller's context for one task, with its metadata, readers and writers in one.
type fakeTask struct {
	mapWidth uint
	core.TaskExecutionContext
	name string
	// annotations are the execution's.
	annotations map[string]string
	template    *idlcore.TaskTemplate
	store       *storage.DataStore
	writer      io.OutputWriter
	spec        *v1alpha1.NodeSpec
	status      *v1alpha1.NodeStatus
	state       handler.TaskNodeState
	// opaqueSpec stands for a version of Flyte whose node is of another type.
	opaqueSpec v1alpha1.ExecutableNode
	// unread is used up by the first read, as in Flyte.
	unread   *bytes.Buffer
	newState []byte

	reader    fakeReader
	inputs    fakeInputs
	nodeState fakeNodeState
}

func (t *fakeTask) TaskReader() core.TaskReader                       { return &t.reader }
func (t *fakeTask) InputReader() io.InputReader                       { return &t.inputs }
func (t *fakeTask) OutputWriter() io.OutputWriter                     { return t.writer }
func (t *fakeTask) DataStore() *storage.DataStore                     { return t.store }
func (t *fakeTask) PluginStateReader() core.PluginStateReader         { return t }
func (t *fakeTask) PluginStateWriter() core.PluginStateWriter         { return t }
func (t *fakeTask) TaskExecutionMetadata() core.TaskExecutionMetadata { return fakeMetadata{t} }
func (t *fakeTask) Node() v1alpha1.ExecutableNode {
	return cmp.Or[v1alpha1.ExecutableNode](t.opaqueSpec, t.spec)
}
func (t *fakeTask) NodeStatus() v1alpha1.ExecutableNodeStatus    { return t.status }
func (t *fakeTask) NodeStateReader() interfaces.NodeStateReader  { return &t.nodeState }
func (t *fakeTask) ExecutionContext() executors.ExecutionContext { return fakeExecution{} }
func (t *fakeTask) RawOutputPrefix() storage.DataReference       { return "mem://store/raw" }
func (t *fakeTask) OutputShardSelector() ioutils.ShardSelector {
	return ioutils.NewConstantShardSelector([]string{"x"})
}
func (t *fakeTask) GetStateVersion() uint8 { return 1 }
func (t *fakeTask) Reset() error           { return nil }

func (t *fakeTask) Get(state any) (uint8, error) {
	if len(t.state.PluginState) == 0 {
		return 0, nil
	}
	return 1, gob.NewDecoder(t.unread).Decode(state)
}

func (t *fakeTask) Put(_ uint8, state any) error {
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(state)
	t.newState = encoded.Bytes()
	return err
}

type fakeExecution struct{ executors.ExecutionContext }

func (fakeExecution) GetCreationTimestamp() metav1.Time { return metav1.Now() }
func (fakeExecution) IsInterruptible() bool             { return false }

type fakeNodeState struct {
	interfaces.NodeStateReader
	task *fakeTask
}

func (s fakeNodeState) GetTaskNodeState() handler.TaskNodeState { return s.task.state }

type fakeReader struct {
	core.TaskReader
	task *fakeTask
}

func (r fakeReader) Read(context.Context) (*idlcore.TaskTemplate, error) { return r.task.template, nil }

type fakeInputs struct{ reads int }

func (*fakeInputs) GetInputPrefixPath() storage.DataReference { return "mem://store/in" }
func (*fakeInputs) GetInputPath() storage.DataReference       { return "mem://store/in/inputs.pb" }
func (i *fakeInputs) Get(context.Context) (*idlcore.LiteralMap, error) {
	i.reads++
	return &idlcore.LiteralMap{}, nil
}

var (
	platform = &v1.ResourceRequirements{}
	nodeID   = &idlcore.NodeExecutionIdentifier{
		NodeId: "n0", ExecutionId: &idlcore.WorkflowExecutionIdentifier{
			Project: "project", Domain: "domain", Name: "execution",
		},
	}
)

type fakeMetadata struct{ task *fakeTask }

func (m fakeMetadata) GetOwnerID() types.NamespacedName {
	return types.NamespacedName{Name: "execution"}
}
func (m fakeMetadata) GetTaskExecutionID() core.TaskExecutionID       { return m }
func (m fakeMetadata) GetNamespace() string                           { return "namespace" }
func (m fakeMetadata) GetOwnerReference() metav1.OwnerReference       { return metav1.OwnerReference{} }
func (m fakeMetadata) GetOverrides() core.TaskOverrides               { return m.task.spec }
func (m fakeMetadata) GetLabels() map[string]string                   { return nil }
func (m fakeMetadata) GetMaxAttempts() uint32                         { return 0 }
func (m fakeMetadata) GetAnnotations() map[string]string              { return m.task.annotations }
func (m fakeMetadata) GetK8sServiceAccount() string                   { return "" }
func (m fakeMetadata) GetSecurityContext() idlcore.SecurityContext    { return idlcore.SecurityContext{} }
func (m fakeMetadata) IsInterruptible() bool                          { return false }
func (m fakeMetadata) GetPlatformResources() *v1.ResourceRequirements { return platform }
func (m fakeMetadata) GetInterruptibleFailureThreshold() int32        { return 0 }
func (m fakeMetadata) GetEnvironmentVariables() map[string]string     { return nil }
func (m fakeMetadata) GetConsoleURL() string                          { return "" }
func (m fakeMetadata) GetUniqueNodeID() string                        { return "n0" }
func (m fakeMetadata) GetGeneratedName() string                       { return m.task.name }

func (m fakeMetadata) GetGeneratedNameWith(int, int) (string, error) { return m.task.name, nil }

func (m fakeMetadata) GetID() idlcore.TaskExecutionIdentifier {
	return idlcore.TaskExecutionIdentifier{
		TaskId: m.task.template.GetId(), NodeExecutionId: nodeID, RetryAttempt: m.task.status.Attempts,
	}
}

func outputDir(task string, attempt uint32) storage.DataReference {
	return storage.DataReference(fmt.Sprintf("mem://store/%s/%d", task, attempt))
}

// ContextualNodeLookup leads to the status of a map, as for an element of an on_failure node.
func (t *fakeTask) ContextualNodeLookup() executors.NodeLookup {
	phases := bitarray.CompactArray{ItemsCount: max(t.mapWidth, 1)}
	return struct{ executors.NodeLookup }{executors.FailureNodeLookup{
		FailureNodeStatus: &v1alpha1.NodeStatus{ArrayNodeStatus: &v1alpha1.ArrayNodeStatus{SubNodePhases: phases}},
	}}
}
