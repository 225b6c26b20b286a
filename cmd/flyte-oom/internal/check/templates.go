package check

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var placeholder = regexp.MustCompile(`\{\{ (\w+) \}\}`)

func (p *PropellerConfig) addTemplate(name, content string) {
	if p.templates == nil {
		p.templates = map[string]string{}
	}
	p.templates[name] = content
}

// checkTemplates finds a value that Helm has dropped. It replaces a list whole, so values that set one quota erase
// a cloud role beside it.
func (p *PropellerConfig) checkTemplates(result *Result) {
	if p.Get("cluster_resources") == nil {
		return
	}
	domains := chartDomains(p.Get("cluster_resources", "customdata"))
	everywhere := settingsIn(p.Get("cluster_resources", "templatedata"))
	for _, name := range slices.Sorted(maps.Keys(p.templates)) {
		for _, match := range placeholder.FindAllStringSubmatch(p.templates[name], -1) {
			key := strings.ToLower(match[1])
			if _, given := everywhere[key]; given || slices.Contains([]string{"namespace", "project", "domain"}, key) {
				continue
			}
			lacking := slices.DeleteFunc(slices.Sorted(maps.Keys(domains)), func(domain string) bool {
				return domains[domain][key] != nil
			})
			if len(lacking) > 0 || len(domains) == 0 {
				result.fail("the template %s names %s, which cluster_resources.customData lacks for %s; Helm replaces that list "+
					"whole, so give all its values in one file",
					name, match[1], cmp.Or(strings.Join(lacking, ", "), "every domain"))
			}
		}
	}
}

// chartDomains has the values of each domain.
func chartDomains(customData any) map[string]map[string]any {
	domains := map[string]map[string]any{}
	for domain, values := range settingsIn(customData) {
		domains[domain] = settingsIn(values)
	}
	return domains
}

// settingsIn joins a list of mappings.
func settingsIn(value any) (all map[string]any) {
	for _, mapping := range mappings(value) {
		all = merge(all, mapping)
	}
	return all
}
