package takeover_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/flyte-oom/flyte-oom/internal/takeover"
)

func TestApply(t *testing.T) {
	registry := takeover.Registry{
		"container": {"container"}, "sidecar": {"sidecar"}, "oom-pod": {"container", "sidecar"},
		"spark": {"spark"}, "databricks": {"spark"}, "oom-spark": {"spark"}, "own": {"container"},
	}
	type defaults = map[string]string
	for name, c := range map[string]struct{ given, want takeover.Lists }{
		"pods and a job": {
			given: takeover.Lists{Enabled: []string{"container", "sidecar", "spark"}, Defaults: defaults{"sidecar": "sidecar"}},
			want: takeover.Lists{
				Enabled:  []string{"container", "sidecar", "spark", "oom-pod", "oom-spark"},
				Defaults: defaults{"container": "oom-pod", "sidecar": "oom-pod", "spark": "oom-spark"},
			},
		},
		"a type that goes to another plugin": {
			given: takeover.Lists{Enabled: []string{"spark", "databricks"}, Defaults: defaults{"spark": "databricks"}},
			want:  takeover.Lists{Enabled: []string{"spark", "databricks"}, Defaults: defaults{"spark": "databricks"}},
		},
		"a default that names a connector": {
			given: takeover.Lists{Enabled: []string{"spark", "agent-service"}, Defaults: defaults{"spark": "agent-service"}},
			want: takeover.Lists{
				Enabled:  []string{"spark", "agent-service", "oom-spark"},
				Defaults: defaults{"spark": "agent-service", "spark ": "oom-spark"},
			},
		},
		"a default that Flyte passes over": {
			given: takeover.Lists{Enabled: []string{"spark", "missing"}, Defaults: defaults{"spark": "missing"}},
			want:  takeover.Lists{Enabled: []string{"spark", "missing", "oom-spark"}, Defaults: defaults{"spark": "oom-spark"}},
		},
		"a plugin of the site's own beside a wrapped one": {
			given: takeover.Lists{Enabled: []string{"own", "sidecar"}},
			want:  takeover.Lists{Enabled: []string{"own", "sidecar", "oom-pod"}, Defaults: defaults{"sidecar": "oom-pod"}},
		},
		"a list that names one of ours": {
			given: takeover.Lists{Enabled: []string{"oom-pod", "spark"}},
			want:  takeover.Lists{Enabled: []string{"oom-pod", "spark"}},
		},
		"an empty list, which enables all": {
			given: takeover.Lists{Defaults: defaults{"container": "container", "spark": "databricks"}},
			want:  takeover.Lists{Defaults: defaults{"container": "oom-pod", "sidecar": "oom-pod", "spark": "databricks"}},
		},
	} {
		assert.Equal(t, c.want, registry.Apply(c.given), name)
	}
}
