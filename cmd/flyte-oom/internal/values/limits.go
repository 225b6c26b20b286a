package values

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
	"github.com/flyte-oom/flyte-oom/internal/settings"
)

const taskLimit = "task_resources.limits.memory"

// flytesTaskLimit is flyteadmin's own, where none is set.
const flytesTaskLimit = 1 << 30

// quotaFor leaves room for four of the largest tasks.
func quotaFor(maxMemory int64) int64 { return min(maxMemory, math.MaxInt64/4) * 4 }

// raise lifts a limit that is lower. ifUnset applies where there is no value, and zero means no limit.
func (s *site) raise(where path, ifUnset, least int64) {
	value, where := s.find(where)
	bytes := ifUnset
	if value != nil {
		text := strings.TrimSpace(fmt.Sprint(value))
		if bytes = idl.MemoryBytes(text); bytes == 0 && text != "0" {
			s.warn("%s is no plain amount of memory, so it stays; see that it is at least %s", where,
				idl.FormatMemory(least))
		}
	}
	if bytes > 0 && bytes < least {
		s.set(where, resource.NewQuantity(least, resource.BinarySI).String())
	}
}

// setMaxMemory leaves a higher ceiling: the site's own, or the default if its tasks can already grow past maxMemory.
func (s *site) setMaxMemory(section path, maxMemory int64, isNew bool) {
	own, where := s.find(section.to("max-memory"))
	bytes, _ := idl.ParseMemory(fmt.Sprint(own))
	limit, _ := s.setting(s.adminFiles, s.limitsFile, taskLimit)
	if own == nil && !isNew && limit != nil && cmp.Or(idl.MemoryBytes(fmt.Sprint(limit)), math.MaxInt64) > maxMemory {
		bytes = settings.DefaultMaxMemory
	}
	if bytes > maxMemory {
		s.warn("%s stays at %s, since this command lowers nothing; to lower it, change your values", where,
			idl.FormatMemory(bytes))
	} else if bytes < maxMemory {
		s.set(where, idl.FormatMemory(maxMemory))
	}
}

func (s *site) raiseLimits(maxMemory int64) {
	if s.get("flyteadmin.enabled") == false {
		s.warn("this release has no flyteadmin, so run this command on the release that has, to raise its limits")
		return
	}
	_, limit := s.setting(s.adminFiles, s.limitsFile, taskLimit)
	s.raise(limit, flytesTaskLimit, maxMemory)

	names := s.memoryQuotaNames(quotaFor(maxMemory))
	s.eachTemplateValue(func(name string, where path) {
		if slices.Contains(names, strings.ToLower(name)) {
			s.raise(where, 0, quotaFor(maxMemory))
		}
	})
}

var memoryQuota = regexp.MustCompile(`(?m)^\s*(?:limits\.|requests\.)?memory:\s*["']?(?:\{\{ (\w+) \}\}|([\w.]+))`)

// memoryQuotaNames has the placeholders, in lower case, from which the site's templates take a quota for memory.
func (s *site) memoryQuotaNames(least int64) []string {
	names := []string{"projectquotamemory"}
	walk(pathOf(s.templates), s.get(s.templates), func(where path, value any) {
		template, _ := value.(string)
		for document := range strings.SplitSeq(template, "\n---") {
			if !strings.Contains(document, "ResourceQuota") {
				continue
			}
			for _, match := range memoryQuota.FindAllStringSubmatch(document, -1) {
				if match[1] != "" {
					names = append(names, strings.ToLower(match[1]))
				} else if idl.MemoryBytes(match[2]) < least {
					s.warn("the template %s has a fixed memory quota of %s; raise it to %s", where,
						scalar.Shorten(match[2]), idl.FormatMemory(least))
				}
			}
		}
	})
	return names
}

// eachTemplateValue visits the values that fill in the templates of a project's objects.
func (s *site) eachTemplateValue(visit func(name string, where path)) {
	if s.get("cluster_resource_manager.enabled") == false {
		return
	}
	for _, key := range []string{"cluster_resources.customData", "cluster_resources.templateData"} {
		data, root := s.setting(s.adminFiles, s.limitsFile, key)
		walk(root, data, func(where path, _ any) {
			if strings.EqualFold(fmt.Sprint(where[len(where)-1]), "value") {
				visit(fmt.Sprint(where[len(where)-2]), where)
			}
		})
	}
}

func (s *site) checkCPUQuotas() {
	var unchanged []string
	s.eachTemplateValue(func(name string, where path) {
		cores, _ := s.find(where)
		for _, step := range where {
			if domain := fmt.Sprint(step); name == "projectQuotaCpu" && chartCPUQuotas[domain] == fmt.Sprint(cores) {
				unchanged = append(unchanged, fmt.Sprintf("%v in %s", cores, domain))
			}
		}
	})
	if len(unchanged) > 0 {
		s.warn("projectQuotaCpu is still the chart's own (%s), which lets few tasks of a project run at once",
			strings.Join(unchanged, ", "))
	}
}
