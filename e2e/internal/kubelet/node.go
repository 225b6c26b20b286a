// Package kubelet stands in for a node of a Kubernetes cluster. It runs each container's command as a
// plain process, or lets a test script the pod's status.
//
// It also stands in for the kernel: it samples resident memory and kills a container above its limit.
// It uses no cgroup and needs no root, but it does need Linux's /proc.
package kubelet

import (
	"context"
	"errors"
	"log"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
)

// Script gives the status of a new pod. Nil leaves the pod pending.
type Script func(pod *v1.Pod) *v1.PodStatus

// Sighting is a pod as it was created.
type Sighting struct {
	*v1.Pod
	// Seen is when the node saw the pod, and Reported when it began to write a scripted status.
	Seen, Reported time.Time
}

// Node serves one namespace. Pods belong to an execution by Flyte's label.
type Node struct {
	Metrics *Metrics

	client    kubernetes.Interface
	namespace string
	workDir   string
	env       []string
	running   sync.WaitGroup
	stop      func()

	mu        sync.Mutex
	scripts   map[string]Script
	sightings map[string][]*Sighting
	cancels   map[types.UID]context.CancelFunc
}

// Start begins to serve. Processes run in workDir, with env ahead of the container's own variables.
func Start(client kubernetes.Interface, namespace, workDir string, env []string) (*Node, error) {
	ctx, cancel := context.WithCancel(context.Background())
	n := &Node{
		Metrics: newMetrics(), client: client, namespace: namespace, workDir: workDir, env: env,
		scripts: map[string]Script{}, sightings: map[string][]*Sighting{}, cancels: map[types.UID]context.CancelFunc{},
	}
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithNamespace(namespace))
	n.stop = func() {
		cancel()
		factory.Shutdown()
		n.running.Wait()
		n.Metrics.server.Close()
	}
	informer := factory.Core().V1().Pods().Informer()
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { n.admit(ctx, object.(*v1.Pod)) },
		DeleteFunc: n.evict,
	})
	factory.Start(ctx.Done())
	if err != nil || !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		n.stop()
		return nil, errors.Join(errors.New("the node cannot watch pods"), err)
	}
	return n, nil
}

// Stop kills all processes and waits for them.
func (n *Node) Stop() { n.stop() }

// SetScript replaces the processes of an execution's pods.
func (n *Node) SetScript(execution string, script Script) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.scripts[execution] = script
}

// Pods returns every pod that an execution has had, oldest first.
func (n *Node) Pods(execution string) []Sighting {
	n.mu.Lock()
	defer n.mu.Unlock()
	pods := make([]Sighting, len(n.sightings[execution]))
	for i, sighting := range n.sightings[execution] {
		pods[i] = *sighting
	}
	return pods
}

func (n *Node) admit(ctx context.Context, pod *v1.Pod) {
	ctx, cancel := context.WithCancel(ctx)
	execution, sighting := pod.Labels["execution-id"], &Sighting{Pod: pod, Seen: time.Now()}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sightings[execution] = append(n.sightings[execution], sighting)
	n.cancels[pod.UID] = cancel
	script := n.scripts[execution]

	n.running.Go(func() {
		if script == nil {
			n.run(ctx, pod)
		} else if status := script(pod); status != nil {
			n.mu.Lock()
			sighting.Reported = time.Now()
			n.mu.Unlock()
			n.report(ctx, pod, status)
		}
	})
}

func (n *Node) evict(object any) {
	if gone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = gone.Obj
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if pod, ok := object.(*v1.Pod); ok && n.cancels[pod.UID] != nil {
		n.cancels[pod.UID]()
		delete(n.cancels, pod.UID)
	}
}

func (n *Node) report(ctx context.Context, pod *v1.Pod, status *v1.PodStatus) {
	if err := n.SetStatus(ctx, pod, status); err != nil && ctx.Err() == nil && !apierrors.IsNotFound(err) {
		log.Printf("node: cannot report on %s: %v", pod.Name, err)
	}
}

// SetStatus writes a pod's status.
func (n *Node) SetStatus(ctx context.Context, pod *v1.Pod, status *v1.PodStatus) error {
	pods, current := n.client.CoreV1().Pods(n.namespace), pod.DeepCopy()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current.ResourceVersion, current.Status = "", *status.DeepCopy()
		current.Status.QOSClass = pod.Status.QOSClass
		_, err := pods.UpdateStatus(ctx, current, metav1.UpdateOptions{})
		return err
	})
}
