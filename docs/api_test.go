package docs_test

import (
	"context"
	"fmt"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	grpcmiddleware "github.com/grpc-ecosystem/go-grpc-middleware"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/admin"
	"github.com/flyte-oom/flyte-oom/idl"
	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
	"github.com/flyte-oom/flyte-oom/plugin/diagnose"
	"github.com/flyte-oom/flyte-oom/plugin/flytek8s"
	"github.com/flyte-oom/flyte-oom/propeller"
)

// These examples use each name that the manual shows, so a change that would break a user's program breaks the build.

func Example_wrapAPodPlugin() {
	var entry k8s.PluginEntry
	pluginmachinery.PluginRegistry().RegisterCorePlugin(propeller.Wrap(entry))
}

// batchJob has the methods of every optional interface.
type batchJob struct{}

var _ interface {
	propeller.Blamer
	propeller.Witness
	propeller.Restater
	propeller.Abstainer
} = batchJob{}

func (batchJob) ReplicaGroups(job client.Object) []propeller.ReplicaGroup {
	template := &job.(*batchv1.Job).Spec.Template.Spec
	return []propeller.ReplicaGroup{
		{Name: "worker", Replicas: 1, Template: template, Primary: "main", OnlyLaunches: false, Optional: 0},
	}
}

func (batchJob) Locate(pod *v1.Pod) (job, group string, found bool) {
	job, found = pod.Labels[batchv1.JobNameLabel]
	return job, "worker", found
}

func (batchJob) Blame(string, func(string) string) string                  { return "worker" }
func (batchJob) Testify(client.Object, string) (string, diagnose.Evidence) { return "", "" }
func (batchJob) Restate(client.Object, string, int64, int64) string        { return "" }
func (batchJob) Abstain() string                                           { return "" }

func Example_wrapAJobPlugin() {
	propeller.RegisterJob("batch", batchJob{})
	pluginmachinery.PluginRegistry().RegisterCorePlugin(propeller.WrapJob(k8s.PluginEntry{}, batchJob{}))
}

func Example_client() {
	var flyteadmin service.AdminServiceClient
	ctx, failed := context.Background(), &core.WorkflowExecutionIdentifier{Name: "a7x2k"}
	policy, _ := idl.ParsePolicy("limit=64Gi")

	request := &idladmin.ExecutionCreateRequest{}
	override, _ := admin.SetOverride(ctx, flyteadmin, request, policy)
	fmt.Println(override.Ceiling, override.Warnings, admin.Validate(request), admin.Carry(request))

	history, _ := admin.ListAttempts(ctx, flyteadmin, failed)
	fmt.Println(history.Tasks[0].Attempts[0].InstanceClass)

	if plan, _ := admin.PlanRecovery(ctx, flyteadmin, failed, policy, ""); len(plan.NoRoom) == 0 {
		_ = plan.Start(ctx, flyteadmin)
	}
	_, _ = admin.Recover(ctx, flyteadmin, failed, policy, "")
}

func Example_interceptor() {
	var flyteadminsOwn []grpc.UnaryServerInterceptor
	_ = grpcmiddleware.ChainUnaryServer(append(flyteadminsOwn, admin.UnaryServerInterceptor)...)
}

func Example_retryStrategy() {
	strategy := &flyteoomv1.RetryStrategy{Retries: 2, OnOom: &flyteoomv1.RetryOnOOM{Factor: proto.Float32(1.5)}}
	next := flytek8s.MultiplyQuantity(resource.MustParse("2Gi"), strategy.GetOnOom().GetFactor())
	fmt.Println(next.String())
	// Output: 3Gi
}
