package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
	"github.com/flyte-oom/flyte-oom/internal/settings"
)

// quota is a bound on the memory of all pods in a namespace, and so of any one.
type quota struct {
	name  string
	bytes int64
	// domain is empty if it is not known.
	domain string
}

// quotasIn reads a ResourceQuota.
func quotasIn(object map[string]any) (quotas []quota) {
	name := fmt.Sprint(lookUp(object, "metadata", "name"))
	if namespace, found := lookUp(object, "metadata", "namespace").(string); found {
		name = namespace + "/" + name
	}
	for _, resource := range []string{"limits.memory", "requests.memory", "memory"} {
		quotas = append(quotas, quota{name: "the ResourceQuota " + name, bytes: memoryAt(object, "spec", "hard", resource)})
	}
	return quotas
}

// chartQuotas reads the values from which the Helm chart makes each project's ResourceQuota.
func chartQuotas(customData any) (quotas []quota) {
	domains := chartDomains(customData)
	for _, domain := range slices.Sorted(maps.Keys(domains)) {
		quotas = append(quotas, quota{"cluster_resources' projectQuotaMemory for the domain " + domain,
			memoryAt(domains[domain], "projectquotamemory", "value"), domain})
	}
	return quotas
}

// mappings reads a mapping or a list of them, as Flyte does, with the keys in lower case.
func mappings(value any) (all []map[string]any) {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for _, item := range items {
		mapping, _ := item.(map[string]any)
		all = append(all, merge(nil, mapping))
	}
	return all
}

func memoryAt(value any, keys ...string) int64 {
	return idl.MemoryBytes(fmt.Sprint(lookUp(value, keys...)))
}

// checkQuotas returns the lowest quota that is below the ceiling, or zero.
func (p *PropellerConfig) checkQuotas(result *Result, scope settings.Scope, ceiling sizing.Ceiling) (tightest quota) {
	for _, q := range slices.Concat(p.quotas, chartQuotas(p.Get("cluster_resources", "customdata"))) {
		applies := scope.Domain == "" || q.domain == "" || strings.EqualFold(q.domain, scope.Domain)
		if applies && q.bytes > 0 && q.bytes < ceiling.Bytes {
			result.warn("%s is %s, so growth stops there and not at %s; raise the quota", q.name,
				idl.FormatMemory(q.bytes), ceiling)
			if tightest.bytes == 0 || q.bytes < tightest.bytes {
				tightest = q
			}
		}
	}
	return tightest
}
