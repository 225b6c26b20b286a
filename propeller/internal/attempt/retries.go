package attempt

import (
	controllerconfig "github.com/flyteorg/flyte/flytepropeller/pkg/controller/config"

	"github.com/flyte-oom/flyte-oom/internal/decision/facts"
)

// Retries mirrors the node executor's isEligibleForRetry; GetMaxAttempts in the plugin API does not.
func (n Node) Retries() facts.Retries {
	cfg := controllerconfig.GetConfig().NodeConfig
	allowed := int(cfg.DefaultMaxAttempts)
	if strategy := n.spec.GetRetryStrategy(); strategy != nil && strategy.MinAttempts != nil && *strategy.MinAttempts != 1 {
		allowed = *strategy.MinAttempts
	}
	left := allowed - int(n.Attempt) - 1
	if cfg.IgnoreRetryCause {
		return facts.Retries{Own: max(left, 0), System: max(left, 0)}
	}
	systemFailures := int(n.status.GetSystemFailures())
	return facts.Retries{Own: max(left+systemFailures, 0), System: max(int(cfg.MaxNodeRetriesOnSystemFailures)-systemFailures, 0)}
}
