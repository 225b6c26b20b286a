package sizing

import (
	"math"
	"math/big"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/base/scalar"
)

// mostBytes is the largest whole number of Mi in an int64.
const mostBytes = math.MaxInt64 / idl.Mi * idl.Mi

// Stepper multiplies a size by the policy's factor, up to the ceiling.
type Stepper struct {
	Factor  float32
	Ceiling Ceiling
}

// Step returns bytes × factor within the ceiling. It lowers nothing that is above the ceiling already.
func (s Stepper) Step(bytes int64) int64 { return s.Raise(bytes, MultiplyBytes(bytes, s.Factor)) }

// Steps returns the size after so many steps.
func (s Stepper) Steps(bytes int64, count int) int64 {
	for ; count > 0 && bytes < s.Ceiling.Bytes; count-- {
		bytes = s.Step(bytes)
	}
	return bytes
}

// Raise lifts bytes towards wanted, as far as the ceiling allows.
func (s Stepper) Raise(bytes, wanted int64) int64 { return max(bytes, min(wanted, s.Ceiling.Bytes)) }

// WholeMi rounds bytes up.
func WholeMi(bytes int64) int64 { return MultiplyBytes(bytes, 1) }

// MultiplyBytes rounds up to whole Mi and saturates. The factor counts as the decimal that was written.
func MultiplyBytes(bytes int64, factor float32) int64 {
	if bytes <= 0 || factor <= 0 || math.IsNaN(float64(factor)) {
		return 0
	}
	exact, finite := new(big.Rat).SetString(scalar.FormatFactor(factor))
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
