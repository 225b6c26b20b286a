package settings_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/flyte-oom/flyte-oom/idl"
	"github.com/flyte-oom/flyte-oom/internal/settings"
)

func parse(t *testing.T, text string) (*settings.Config, error) {
	var section map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(text), &section))
	return settings.Parse(section)
}

func TestDefaults(t *testing.T) {
	for _, text := range []string{"", "default: {}", "default:\nmode:"} {
		cfg, err := parse(t, text)
		require.NoError(t, err)
		want := settings.Settings{
			Mode: settings.Enforce, MaxMemory: 128 << 30, MaxDisk: 128 << 30, AllowUserPolicy: true,
			UnschedulableTimeout: 30 * time.Minute,
		}
		assert.Equal(t, want, cfg.For("a", "b"))
		assert.Equal(t, 720*time.Hour, cfg.HistoryTTL)
	}
}

func TestTheMostSpecificEntryWins(t *testing.T) {
	cfg, err := parse(t, `
Max_Memory: 68719476736
default: {factor: "1.5", learn: off}
overrides:
  - {project: a, domain: prod, max-memory: 4Gi, Mode: Observe}
  - {project: a, max-memory: 3Gi, default: limit=1Gi}
  - {domain: prod, max-memory: 2Gi, allow-user-policy: "no"}
`)
	require.NoError(t, err)
	for scope, want := range map[settings.Scope]int64{
		{Project: "b", Domain: "dev"}: 64, {Project: "b", Domain: "prod"}: 2, {Project: "a", Domain: "dev"}: 3,
		{Project: "a", Domain: "prod"}: 4,
	} {
		assert.Equal(t, want<<30, cfg.For(scope.Project, scope.Domain).MaxMemory, scope)
	}
	both := cfg.For("a", "prod")
	assert.Equal(t, "factor=1.5,limit=1Gi,learn=off", idl.FormatPolicy(both.Default))
	assert.Equal(t, settings.Observe, both.Mode)
	assert.False(t, both.AllowUserPolicy)
}

func TestEveryMistakeIsNamed(t *testing.T) {
	_, err := parse(t, `
mode: on
max-memory: 16gi
max_memory: 1Gi
history-ttl: 0
defauld: factor=2
default: factor
overrides:
  - {mode: observe}
  - {project: a, history-ttl: 1h, unschedulable-timeout: 30, default: {limit: 16GB}}
  - {project: a}
  - a
`)
	for _, want := range []string{
		`plugins.oom.mode: must be enforce, observe or disabled`,
		`plugins.oom.max-memory: not a Kubernetes memory unit; did you mean 16Gi?`,
		`plugins.oom.max-memory: the key is set twice`,
		`plugins.oom.history-ttl: must be above zero`,
		`plugins.oom.defauld: unknown key; did you mean default?`,
		`plugins.oom.default: (a value) is not key=value`,
		`needs a project, a domain or a task`,
		`plugins.oom.overrides[1].history-ttl: unknown key`,
		`plugins.oom.overrides[1].unschedulable-timeout: needs a unit`,
		`plugins.oom.overrides[1].default.limit`,
		`another entry has the same project and domain`,
		`plugins.oom.overrides[3]: must be a mapping`,
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestResolve(t *testing.T) {
	operator, err := idl.ParsePolicy("factor=9,limit=9Gi,sigkill=true")
	require.NoError(t, err)
	applied := settings.Settings{Default: operator, AllowUserPolicy: true}
	layers := settings.UserLayers{
		TaskConfig: "factor=2,limit=2Gi,delay=2s,learn=fit", TaskAnnotation: "factor=3,limit=3Gi,delay=3s",
		NodeName: "n [oom: factor=4,limit=4Gi]", Execution: "factor=5",
	}
	resolved, err := applied.Resolve(layers)
	require.NoError(t, err)
	assert.Equal(t, "factor=5,limit=4Gi,sigkill=true,delay=3s,learn=fit", idl.FormatPolicy(resolved.Policy))

	bad := settings.UserLayers{NodeName: "n [oom: factor=1]", Execution: "limit=x"}
	_, err = applied.Resolve(bad)
	require.ErrorContains(t, err, `node layer (the node's name): factor="1"`)
	require.ErrorContains(t, err, `execution layer (annotation flyte-oom/policy): limit="x"`)

	applied.AllowUserPolicy = false
	for _, layers := range []settings.UserLayers{layers, bad} {
		resolved, err = applied.Resolve(layers)
		require.NoError(t, err)
		assert.Equal(t, settings.Resolved{Policy: operator, Ignored: true, LimitLayer: "the operator (plugins.oom.default)"},
			resolved)
	}
}

func TestEntriesForTasksWinOverAllOthers(t *testing.T) {
	parsed, err := settings.Parse(map[string]any{"default": "retries=3", "overrides": []any{
		map[string]any{"task": []any{"billing.*", "*.send_mail"}, "default": "retries=0,learn=off"},
		map[string]any{"project": "shop", "domain": "production", "default": "retries=5,learn=fit"},
		map[string]any{"project": "lab", "task": "billing.dry_run", "default": "retries=1"},
	}})
	require.NoError(t, err)
	for where, want := range map[settings.Scope]string{
		{Project: "shop", Domain: "production", Task: "stock.count"}:            "retries=5,learn=fit",
		{Project: "shop", Domain: "production", Task: "billing.a.charge"}:       "retries=0,learn=off",
		{Project: "lab", Domain: "production", Task: "news.send_mail"}:          "retries=0,learn=off",
		{Task: "news.map_send_mail_" + strings.Repeat("0f", 16) + "-arraynode"}: "retries=0,learn=off",
		{Project: "lab", Domain: "production", Task: "billing.dry_run"}:         "retries=1,learn=off",
		{Project: "lab", Domain: "production", Task: "old.billing.charge"}:      "retries=3",
	} {
		assert.Equal(t, want, idl.FormatPolicy(parsed.At(where).Default), where)
	}
	for _, bad := range []any{"billing.[", "", []any{}, 7} {
		_, err := settings.Parse(map[string]any{"overrides": []any{map[string]any{"task": bad, "mode": "disabled"}}})
		assert.ErrorContains(t, err, "overrides[0].task", bad)
	}
}

func TestWhatIsOffForOneTaskStaysOff(t *testing.T) {
	parsed, err := settings.Parse(map[string]any{"default": "retries=3", "overrides": []any{
		map[string]any{"task": "exempt", "default": "enabled=false"},
		map[string]any{"project": "quiet", "default": "enabled=false"},
	}})
	require.NoError(t, err)
	for _, c := range []struct {
		where  settings.Scope
		layers settings.UserLayers
		want   bool
	}{
		{layers: settings.UserLayers{TaskAnnotation: "enabled=false", Execution: "limit=64Gi"}},
		{layers: settings.UserLayers{NodeName: "n [oom: enabled=false]", Execution: "{}"}},
		{layers: settings.UserLayers{TaskConfig: "enabled=false", Execution: "enabled=true"}, want: true},
		{
			layers: settings.UserLayers{TaskConfig: "enabled=false", NodeName: "n [oom: limit=1Gi]", Execution: "{}"},
			want:   true,
		},
		{where: settings.Scope{Task: "exempt"}, layers: settings.UserLayers{Execution: "limit=64Gi"}},
		{where: settings.Scope{Task: "exempt"}, layers: settings.UserLayers{Execution: "enabled=true"}, want: true},
		{where: settings.Scope{Project: "quiet"}, layers: settings.UserLayers{Execution: "limit=64Gi"}, want: true},
	} {
		resolved, err := parsed.At(c.where).Resolve(c.layers)
		require.NoError(t, err)
		assert.Equal(t, c.want, idl.Enabled(resolved.Policy), "%+v", c)
	}
}

func TestPrometheus(t *testing.T) {
	parsed, err := settings.Parse(map[string]any{"prometheus": "http://127.0.0.1:9090"})
	require.NoError(t, err)
	assert.Equal(t, 15*time.Second, parsed.Prometheus.Interval)

	parsed, err = settings.Parse(map[string]any{"prometheus": map[string]any{
		"address": "https://127.0.0.1", "interval": "30s",
		"http": map[string]any{"bearer_token_file": "/token", "tls_config": map[string]any{"server_name": "a"}},
	}})
	require.NoError(t, err)
	assert.Equal(t, "/token", parsed.Prometheus.HTTP.Authorization.CredentialsFile)
	assert.Equal(t, "a", parsed.Prometheus.HTTP.TLSConfig.ServerName)

	_, err = settings.Parse(map[string]any{
		"prometheus": map[string]any{
			"query": "up", "interval": "1ms", "password": "secret", "http": map[string]any{"pasword": "secret"},
		},
	})
	for _, want := range []string{"must be a URL", "$selector", "at least 1s", "go under http", "a key is unknown"} {
		require.ErrorContains(t, err, want)
	}
	assert.NotContains(t, err.Error(), "secret")
}

func TestADurationMayBeInDays(t *testing.T) {
	for written, want := range map[string]time.Duration{
		"30d": 720 * time.Hour, "1w": 168 * time.Hour, "1.5h": 90 * time.Minute,
	} {
		config, err := parse(t, "history-ttl: "+written)
		require.NoError(t, err)
		assert.Equal(t, want, config.HistoryTTL)
	}
}
