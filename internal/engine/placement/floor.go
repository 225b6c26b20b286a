package placement

import "math"

// Floor is how low a container's requests may go. The zero value sets no bound.
type Floor struct {
	// Fixed says why they must stay as they are, or is empty.
	Fixed string
	// Memory is in bytes, and CPU in millicores.
	Memory, CPU Bounds
}

// Bounds are a LimitRange's for one resource.
type Bounds struct {
	Min int64
	// MaxRatio is the most for limit ÷ request, or zero.
	MaxRatio float64
}

// RequestFor returns the least request that goes with a limit.
func (b Bounds) RequestFor(limit int64) int64 {
	if b.MaxRatio < 1 {
		return b.Min
	}
	return max(b.Min, int64(math.Ceil(float64(limit)/b.MaxRatio)))
}
