package node

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/flyteorg/flyte/flytepropeller/pkg/apis/flyteworkflow/v1alpha1"
	controllerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/executors"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyte-oom/flyte-oom/internal/engine"
)

// declaredKey holds a node's declared limits while Grant has raised them. It sits in the node's spec, beside
// the raised ones: Flyte saves that for some nodes, drops it for others, and shares it between two uses of
// a subworkflow, and this way both always go together.
const declaredKey = "flyte-oom/declared"

// limits are the fields of a node's spec that Grant changes.
type limits struct {
	Retry    *v1alpha1.RetryStrategy `json:"retry,omitempty"`
	Timeout  *metav1.Duration        `json:"timeout,omitempty"`
	Deadline *metav1.Duration        `json:"deadline,omitempty"`
}

// Limits returns what stock Flyte allows the node. It mirrors the node executor; GetMaxAttempts in the
// plugin API does not.
func (n Node) Limits(now time.Time) engine.NodeLimits {
	cfg := controllerconfig.GetConfig().NodeConfig
	declared, _ := n.declared()
	nodeLimits := engine.NodeLimits{
		Allowance:        n.allowance(declared),
		SystemRetries:    int(systemRetries()),
		SystemFailures:   int(n.status.GetSystemFailures()),
		IgnoreRetryCause: cfg.IgnoreRetryCause,
		Started:          now,
	}
	if started := n.status.GetLastAttemptStartedAt(); started != nil {
		nodeLimits.Started = started.Time
	}
	switch _, editable := n.spec.(*v1alpha1.NodeSpec); {
	case !editable:
		nodeLimits.WhyLimited = "this version or configuration of Flyte allows no extra attempt"
	case n.isFailureNode():
		nodeLimits = nodeLimits.ForFailureNode()
	case n.IsElement:
		nodeLimits = nodeLimits.ForElement(counterBits(n))
	default:
		nodeLimits.Spare = engine.Unlimited
	}
	return nodeLimits
}

func (n Node) isFailureNode() bool {
	_, is := n.context.ContextualNodeLookup().(executors.FailureNodeLookup)
	return is
}

// GrantForGood moves the granted time into the node's status, by making the node younger. Flyte saves no spec
// inside a dynamic workflow, nor under an offloaded closure.
func (n Node) GrantForGood(granted engine.Allowance, now time.Time) {
	declared, _ := n.declared()
	stock := n.allowance(declared)
	if status, stored := n.status.(*v1alpha1.NodeStatus); stored && !n.IsElement && granted != stock {
		status.QueuedAt = later(status.QueuedAt, granted.Deadline-stock.Deadline, now)
		status.LastAttemptStartedAt = later(status.LastAttemptStartedAt, granted.Timeout-stock.Timeout, now)
		status.SetDirty()
		granted.Timeout = stock.Timeout
		granted.Deadline = stock.Deadline
	}
	n.Grant(granted)
}

func later(at *metav1.Time, by time.Duration, now time.Time) *metav1.Time {
	if at == nil || by <= 0 {
		return at
	}
	return &metav1.Time{Time: at.Add(min(by, now.Sub(at.Time)))}
}

// Grant changes what Flyte allows the node. The executor reads that after Handle, in the same round.
func (n Node) Grant(granted engine.Allowance) {
	spec, editable := n.spec.(*v1alpha1.NodeSpec)
	declared, raised := n.declared()
	stock := n.allowance(declared)
	if !editable || n.isFailureNode() || (granted == stock && !raised) {
		return
	}
	// An element's spec is a shallow copy of the map's, so nothing that it points to may change.
	config := spec.Config.DeepCopy()
	if config == nil {
		config = &v1.ConfigMap{}
	}
	spec.Config = config
	spec.RetryStrategy = declared.Retry
	spec.ExecutionDeadline = declared.Timeout
	spec.ActiveDeadline = declared.Deadline
	if granted == stock {
		delete(config.Annotations, declaredKey)
		return
	}
	encoded, _ := json.Marshal(declared) // Numbers and durations cannot fail.
	metav1.SetMetaDataAnnotation(&config.ObjectMeta, declaredKey, string(encoded))
	if granted.Attempts != stock.Attempts {
		spec.RetryStrategy = &v1alpha1.RetryStrategy{MinAttempts: &granted.Attempts}
	}
	if granted.Timeout != stock.Timeout {
		spec.ExecutionDeadline = &metav1.Duration{Duration: granted.Timeout}
	}
	if granted.Deadline != stock.Deadline {
		spec.ActiveDeadline = &metav1.Duration{Duration: granted.Deadline}
	}
}

// declared also reports whether the spec now holds other limits.
func (n Node) declared() (declared limits, raised bool) {
	if config := n.spec.GetConfig(); config != nil &&
		json.Unmarshal([]byte(config.Annotations[declaredKey]), &declared) == nil {
		return declared, true
	}
	duration := func(value *time.Duration) *metav1.Duration {
		if value == nil {
			return nil
		}
		return &metav1.Duration{Duration: *value}
	}
	return limits{n.spec.GetRetryStrategy(), duration(n.spec.GetExecutionDeadline()),
		duration(n.spec.GetActiveDeadline())}, false
}

// attempts is zero where propeller's default applies, which it also does for a value of 1.
func (l limits) attempts() int {
	if l.Retry == nil || l.Retry.MinAttempts == nil || *l.Retry.MinAttempts == 1 {
		return 0
	}
	return *l.Retry.MinAttempts
}

// allowance fills in propeller's defaults.
func (n Node) allowance(declared limits) engine.Allowance {
	cfg := controllerconfig.GetConfig().NodeConfig
	allowance := engine.Allowance{
		Attempts: max(cmp.Or(declared.attempts(), int(cfg.DefaultMaxAttempts)), 1),
		Timeout:  cfg.DefaultDeadlines.DefaultNodeExecutionDeadline.Duration,
		Deadline: cfg.DefaultDeadlines.DefaultNodeActiveDeadline.Duration,
	}
	if declared.Timeout != nil && declared.Timeout.Duration > 0 {
		allowance.Timeout = declared.Timeout.Duration
	}
	if declared.Deadline != nil && declared.Deadline.Duration > 0 {
		allowance.Deadline = declared.Deadline.Duration
	}
	if n.IsElement {
		allowance.Deadline = 0 // Flyte forgets when an element was queued.
	}
	return allowance
}
