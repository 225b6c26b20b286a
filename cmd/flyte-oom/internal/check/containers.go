package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flyte-oom/flyte-oom/idl"
)

// leastPropellerMemory leaves room for the plugin's caches.
const leastPropellerMemory = 512 * idl.Mi

// container runs propeller, alone or in Flyte's single binary.
type container struct {
	image string
	limit int64
}

// containersIn reads a Deployment of either chart.
func containersIn(deployment map[string]any) (found []container) {
	for _, spec := range mappings(lookUp(deployment, "spec", "template", "spec", "containers")) {
		if slices.Contains([]string{"flytepropeller", "flytepropeller-manager", "flyte"}, fmt.Sprint(spec["name"])) {
			found = append(found, container{fmt.Sprint(spec["image"]), memoryAt(spec, "resources", "limits", "memory")})
		}
	}
	return found
}

func (p *PropellerConfig) isSingleBinary() bool { return p.Get("flyte", "propeller") != nil }

// stockImage returns the image if propeller runs Flyte's own.
func (p *PropellerConfig) stockImage() string {
	for _, c := range p.containers {
		if strings.Contains(c.image, "flyteorg/flyte") {
			return c.image
		}
	}
	return ""
}

func (p *PropellerConfig) checkContainers(result *Result) {
	for _, c := range p.containers {
		if !strings.Contains(c.image, "/") {
			result.warn("the image %s names no registry; set its repository to the place to which you pushed it", c.image)
		}
		if c.limit > 0 && c.limit < leastPropellerMemory {
			result.warn("propeller's own memory limit is %s, and with the plugin it needs %s; see deploy/values-memory.yaml",
				idl.FormatMemory(c.limit), idl.FormatMemory(leastPropellerMemory))
		}
	}
}
