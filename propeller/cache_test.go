package propeller

import (
	"testing"

	"github.com/flyteorg/flyte/flytepropeller/pkg/controller/executors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

func TestTheCacheDropsManagedFieldsUnlessThePluginIsDisabled(t *testing.T) {
	newCache, config := executors.NewCache, section.GetConfig()
	t.Cleanup(func() {
		executors.NewCache = newCache
		require.NoError(t, section.SetConfig(config))
	})
	var given cache.Options
	executors.NewCache = func(_ *rest.Config, options cache.Options) (cache.Cache, error) {
		given = options
		return idleCache{}, nil
	}
	stripManagedFields()
	optionsUnder := func(values map[string]any) cache.Options {
		require.NoError(t, section.SetConfig(&rawSection{Values: values}))
		_, err := executors.NewCache(nil, cache.Options{})
		require.NoError(t, err)
		return given
	}

	assert.Nil(t, optionsUnder(map[string]any{"mode": "disabled"}).DefaultTransform)

	transform := optionsUnder(nil).DefaultTransform
	require.NotNil(t, transform)
	cached, err := transform(&v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "task", ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "kubelet"}}},
	})
	require.NoError(t, err)
	assert.Equal(t, &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "task"}}, cached)
}
