package settings

import (
	"slices"

	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
)

// A test sees that the reference has each key in this file.
var (
	settingKeys    = []string{"mode", "default", "max-memory", "max-disk", "allow-user-policy", "unschedulable-timeout"}
	sectionKeys    = append([]string{"overrides", "history-ttl", "prometheus"}, settingKeys...)
	overrideKeys   = append([]string{"project", "domain", "task"}, settingKeys...)
	prometheusKeys = []string{"address", "query", "interval", "shortest-run", "http"}
)

// IsKey reports whether plugins.oom has a key.
func IsKey(key string) bool { return slices.Contains(sectionKeys, scalar.NormalKey(key)) }
