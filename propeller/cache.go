package propeller

import lru "github.com/hashicorp/golang-lru/v2"

// newCache is bounded. Where an entry is cheap to make again, Peek spares readers the exclusive lock.
func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](max(size, 1)) // It fails only for a size below one.
	return cache
}
