package stock

import (
	"context"
	"errors"

	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/k8s"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/nodes/task/backoff"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flyte-oom/flyte-oom/internal/engine/placement"
)

// call travels in the context.Context, since the manager hides what is added to a task's context.
type call struct {
	build     Build
	object    client.Object
	built     Built
	rejection *placement.Rejection
}

type callKey struct{}

// hooks sits between Flyte's plugin manager and the wrapped plugin.
type hooks struct {
	k8s.Plugin
}

func (h hooks) BuildResource(ctx context.Context, task core.TaskExecutionContext) (client.Object, error) {
	c, _ := ctx.Value(callKey{}).(*call)
	if c == nil {
		return h.Plugin.BuildResource(ctx, task)
	}
	if c.build == nil {
		c.build = func(task core.TaskExecutionContext) (Built, error) {
			object, err := h.Plugin.BuildResource(ctx, task)
			return Built{Object: object}, err
		}
	}
	built, err := c.build(task)
	if err == nil {
		c.object, c.built = built.Object, built
	}
	return built.Object, err
}

func (h hooks) OnAbort(ctx context.Context, task core.TaskExecutionContext,
	object client.Object) (k8s.AbortBehavior, error) {
	if override, ok := h.Plugin.(k8s.PluginAbortOverride); ok {
		return override.OnAbort(ctx, task, object)
	}
	return k8s.AbortBehaviorDeleteDefaultResource(), nil
}

// hookedKube sits between Flyte's plugin manager and Kubernetes.
type hookedKube struct {
	core.KubeClient
}

func (k hookedKube) GetClient() client.Client { return hookedClient{k.KubeClient.GetClient()} }

type hookedClient struct {
	client.Client
}

func (h hookedClient) Get(ctx context.Context, key client.ObjectKey, object client.Object,
	options ...client.GetOption) error {
	err := h.Client.Get(ctx, key, object, options...)
	if c, ok := ctx.Value(callKey{}).(*call); ok && err == nil {
		c.object = object
	}
	return err
}

func (h hookedClient) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	c, ok := ctx.Value(callKey{}).(*call)
	if !ok || !c.built.Chosen {
		return h.Client.Create(ctx, object, options...)
	}
	c.rejection = c.built.DryRunPods(ctx, h.Client)
	if c.rejection != nil {
		return tooLarge(object)
	}
	err := h.Client.Create(ctx, object, options...)
	rejection := RejectionIn(err)
	if rejection != nil && !rejection.ForNow {
		// What stock Flyte would meet too, such as a missing service account, is Flyte's to handle.
		declaredErr := h.Client.Create(ctx, standIn(c.built.Declared, object), client.DryRunAll)
		switch met := RejectionIn(declaredErr); {
		case met == nil && declaredErr != nil:
			return declaredErr
		case met != nil && !met.ForNow:
			return err
		}
	}
	c.rejection = rejection
	if rejection != nil && rejection.Kind == placement.Quota && !rejection.ForNow {
		return tooLarge(object)
	}
	return err
}

// standIn gives the declared object the metadata that Flyte has added to ours.
func standIn(declared, ours client.Object) client.Object {
	declared = declared.DeepCopyObject().(client.Object)
	declared.SetName(DryRunName())
	declared.SetNamespace(ours.GetNamespace())
	declared.SetLabels(ours.GetLabels())
	declared.SetAnnotations(ours.GetAnnotations())
	declared.SetOwnerReferences(ours.GetOwnerReferences())
	return declared
}

// DryRunName is new each time. Propeller's client skips any name that it has created before, even in a dry run.
func DryRunName() string { return "dry-run-" + rand.String(12) }

// tooLarge names no quota. Flyte would back off from the whole namespace, and hold up the smaller size that we offer
// next.
func tooLarge(object client.Object) error {
	return apierrors.NewForbidden(schema.GroupResource{}, object.GetName(), errors.New("larger than the cluster admits"))
}

// RejectionIn returns nil unless the error is the API server's rejection to admit an object.
func RejectionIn(err error) *placement.Rejection {
	if (apierrors.IsForbidden(err) && !backoff.IsEtcdError(err)) || apierrors.IsBadRequest(err) ||
		apierrors.IsInvalid(err) {
		return ptr.To(placement.ReadRejection(err.Error()))
	}
	return nil
}
