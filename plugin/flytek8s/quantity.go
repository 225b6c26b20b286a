// Package flytek8s multiplies memory quantities and applies an OnOOMConf to Kubernetes objects.
package flytek8s

import (
	"math"
	"math/big"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flyte-oom/flyte-oom/idl"
)

// mostBytes is the largest whole number of Mi in an int64.
const mostBytes = math.MaxInt64 / idl.Mi * idl.Mi

// MultiplyQuantity returns memory × factor, rounded up to whole Mi. The factor counts as the decimal
// that was written, so 100Mi × 1.2 is 120Mi. The result saturates just below 8Ei, and is zero unless
// both arguments are positive.
func MultiplyQuantity(memory resource.Quantity, factor float32) resource.Quantity {
	// Comparing a quantity can change its representation.
	return quantity(MultiplyBytes(idl.QuantityBytes(memory.DeepCopy()), factor))
}

// MultiplyBytes is MultiplyQuantity for a number of bytes.
func MultiplyBytes(bytes int64, factor float32) int64 {
	if bytes <= 0 || factor <= 0 || math.IsNaN(float64(factor)) {
		return 0
	}
	exact, finite := new(big.Rat).SetString(idl.FormatFactor(factor))
	if !finite {
		return mostBytes
	}
	return ScaleBytes(bytes, exact)
}

// ScaleBytes returns bytes × ratio, rounded up to whole Mi and saturating. Both must be positive.
func ScaleBytes(bytes int64, ratio *big.Rat) int64 {
	product := new(big.Rat).Mul(big.NewRat(bytes, idl.Mi), ratio)
	whole, rest := new(big.Int).QuoRem(product.Num(), product.Denom(), new(big.Int))
	if !whole.IsInt64() || whole.Int64() >= mostBytes/idl.Mi {
		return mostBytes
	}
	return (whole.Int64() + int64(rest.Sign())) * idl.Mi
}

func quantity(bytes int64) resource.Quantity {
	return *resource.NewQuantity(bytes, resource.BinarySI)
}
