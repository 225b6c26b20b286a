package check

import (
	"maps"
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/internal/settings"
)

// propellerConfigMap is the one that flyte-core's propeller reads.
const propellerConfigMap = "flyte-propeller-config"

// checkPlacement finds settings of ours that a slip of indentation has put where Flyte ignores them.
func (p *PropellerConfig) checkPlacement(result *Result) {
	var visit func(keys []string, mapping map[string]any)
	visit = func(keys []string, mapping map[string]any) {
		for _, key := range slices.Sorted(maps.Keys(mapping)) {
			nested, _ := mapping[key].(map[string]any)
			switch where := strings.Join(append(keys, key), "."); {
			case where == "plugins.oom":
			case key == "oom" && slices.ContainsFunc(slices.Collect(maps.Keys(nested)), settings.IsKey):
				result.fail("propeller ignores %s; indent it so that it is plugins.oom", where)
			case slices.Equal(keys, []string{"plugins"}) && settings.IsKey(key):
				result.fail("propeller ignores %s; indent it so that it is plugins.oom.%s", where, key)
			default:
				visit(append(keys, key), nested)
			}
		}
	}
	visit(nil, p.values)

	if _, isCore := p.hasSection[propellerConfigMap]; isCore {
		for _, name := range slices.Sorted(maps.Keys(p.hasSection)) {
			if p.hasSection[name] && !p.hasSection[propellerConfigMap] {
				result.fail("plugins.oom is in the ConfigMap %s, which propeller does not read; put it under "+
					"configmap.core in your values", name)
			}
		}
	}
}
