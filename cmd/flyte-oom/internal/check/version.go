package check

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// FlyteVersion says what is wrong with the tag of one of Flyte's images, if anything. Beside our propeller, an older
// copilot cannot upload outputs, and an older flyteadmin leaves a finalizer on each workflow.
func FlyteVersion(image string) (problem string, tooOld bool) {
	name, _, _ := strings.Cut(image, "@")
	switch found, err := version.ParseGeneric(name[strings.LastIndex(name, ":")+1:]); {
	case err != nil:
		return "the tag of " + image + " is no version; see that it is Flyte 1.16 or later", false
	case found.LessThan(version.MajorMinor(1, 16)):
		return image + " is older than Flyte 1.16, which the plugin needs; upgrade Flyte first", true
	default:
		return "", false
	}
}

// IsFlytesImage goes by the image's name, which a mirror may have changed.
func IsFlytesImage(image string) bool { return strings.Contains(image, "flyteorg/flyte") }
