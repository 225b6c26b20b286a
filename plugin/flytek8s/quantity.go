// Package flytek8s multiplies memory quantities and applies an OnOOMConf to Kubernetes objects.
package flytek8s

import (
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

// MultiplyQuantity returns amount × factor, rounded up to whole Mi. The factor counts as the decimal
// that was written, so 100Mi × 1.2 is 120Mi. The result saturates just below 8Ei, and is zero unless
// both arguments are positive.
func MultiplyQuantity(amount resource.Quantity, factor float32) resource.Quantity {
	// Comparing a quantity can change its representation.
	return sizing.Quantity(sizing.MultiplyBytes(idl.QuantityBytes(amount.DeepCopy()), factor))
}
