package learn

import "math"

// An estimator improves on a size. Memory is in Mi, and CPU in millicores.
type estimator func(size int64) int64

// estimate passes a use through the estimators, in their order.
func estimate(use int64, estimators ...estimator) int64 {
	for _, improve := range estimators {
		use = improve(use)
	}
	return use
}

func plus(amount int64) estimator   { return func(size int64) int64 { return size + amount } }
func atLeast(least int64) estimator { return func(size int64) int64 { return max(size, least) } }
func atMost(most int64) estimator   { return func(size int64) int64 { return min(size, most) } }

// withMargin adds a percentage.
func withMargin(share uint32) estimator {
	return func(size int64) int64 { return percent(size, 100+int64(min(share, 1000))) }
}

// withDoubt adds a margin that shrinks as more runs are known, and is gone with a full history.
func withDoubt(runs int) estimator {
	share := 3 * max(1/float64(runs)-1.0/MaxObservations, 0)
	return func(size int64) int64 { return int64(math.Ceil(float64(size) * (1 + share))) }
}

// firstRuns is how many runs it takes until a size goes all the way down.
const firstRuns = 4

// nearDeclared keeps a lower size nearer to the declared one while few runs are known.
func nearDeclared(declared int64, runs int) estimator {
	return func(size int64) int64 {
		if size >= declared || runs > firstRuns {
			return size
		}
		return int64(math.Ceil(float64(size) * math.Pow(float64(declared)/float64(size), 0.5/float64(runs*runs))))
	}
}

func percent(value, share int64) int64 { return (value*share + 99) / 100 }
