package propeller

import (
	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/executors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// stripManagedFields keeps them out of propeller's cache of pods and jobs. Nothing in Flyte reads them, and our
// variables make them longer. The API server keeps its own when an update has none.
func stripManagedFields() {
	newCache := executors.NewCache
	executors.NewCache = func(config *rest.Config, options cache.Options) (cache.Cache, error) {
		if cfg, err := loadConfig(); err == nil && !cfg.DisabledEverywhere() && options.DefaultTransform == nil {
			options.DefaultTransform = cache.TransformStripManagedFields()
		}
		return newCache(config, options)
	}
}
