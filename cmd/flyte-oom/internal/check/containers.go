package check

import (
	"fmt"
	"strings"

	"github.com/flyte-oom/flyte-oom/idl"
)

// LeastPropellerMemory leaves room for the plugin's caches.
const LeastPropellerMemory = 512 * idl.Mi

// container runs propeller, alone or in Flyte's single binary.
type container struct {
	image string
	limit int64
}

// addContainers reads a Deployment of either chart.
func (p *PropellerConfig) addContainers(deployment map[string]any) {
	for _, spec := range mappings(lookUp(deployment, "spec", "template", "spec", "containers")) {
		switch image := fmt.Sprint(spec["image"]); spec["name"] {
		case "flytepropeller", "flyte":
			p.containers = append(p.containers, container{image, memoryAt(spec, "resources", "limits", "memory")})
		case "flytepropeller-manager": // Its own memory is not that of the shards.
			p.containers = append(p.containers, container{image: image})
		case "flyteadmin":
			p.flyteImages = append(p.flyteImages, image)
		}
	}
}

func (p *PropellerConfig) isSingleBinary() bool { return p.Get("flyte", "propeller") != nil }

// stockImage returns the image if propeller runs Flyte's own.
func (p *PropellerConfig) stockImage() string {
	for _, c := range p.containers {
		if IsFlytesImage(c.image) {
			return c.image
		}
	}
	return ""
}

func (p *PropellerConfig) checkContainers(result *Result) {
	copilot, _ := p.Get("plugins", "k8s", "co-pilot", "image").(string)
	for _, image := range append(p.flyteImages, copilot) {
		if problem, _ := FlyteVersion(image); image != "" && problem != "" {
			result.warn("%s", problem)
		}
	}
	for _, c := range p.containers {
		if !strings.Contains(c.image, "/") {
			result.warn("the image %s names no registry; set its repository to the place to which you pushed it", c.image)
		}
		if c.limit > 0 && c.limit < LeastPropellerMemory {
			result.warn("propeller's own memory limit is %s, and with the plugin it needs %s; flyte-oom values raises it",
				idl.FormatMemory(c.limit), idl.FormatMemory(LeastPropellerMemory))
		}
	}
}
