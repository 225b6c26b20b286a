package main

import (
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
)

const secret = "hunter2"

// Propeller's fatal log has the same error as check prints.
func TestAMistakeInASettingShowsNoValue(t *testing.T) {
	for _, section := range []string{
		"password: SECRET", "{password:SECRET}", "mode: SECRET", "max-memory: SECRET", "default: SECRET",
		"default: {limit: SECRET}", "default: 'token=SECRET'", "history-ttl: SECRET", "overrides: SECRET",
		"overrides: [{token: SECRET}]", "overrides: [SECRET]", "allow-user-policy: SECRET", "SECRET",
		"prometheus: 'SECRET@host'", "prometheus: {address: 'ftp://SECRET@host'}",
		"prometheus: {address: 'http://host', bearer_token: SECRET}",
		"prometheus: {address: 'http://host', interval: SECRET}",
		"prometheus: {address: 'http://host', http: SECRET}",
		"prometheus: {address: 'http://host', http: {basic_auth: SECRET}}",
		"prometheus: {address: 'http://host', http: {authorization: {credential: SECRET}}}",
		"prometheus: {address: 'http://host', http: {proxy_url: 'http://SECRET@ host'}}",
		"mode: *SECRET", "mode: !!int SECRET", "{mode: 'SECRET}",
	} {
		config := "tasks: {task-plugins: {enabled-plugins: [container]}}\nplugins:\n  oom:\n    " +
			strings.ReplaceAll(section, "SECRET", secret)
		answer := cli(t, config, "check", "--propeller-config", "-")
		assert.Equal(t, exitBadInput, answer.code, section)
		assert.NotContains(t, answer.stdout+answer.stderr, secret, section)
	}
}

func TestAFailedQueryShowsNoToken(t *testing.T) {
	p := newProject(t)
	p.declare("align", "1Gi")
	p.Seed("a", core.WorkflowExecution_SUCCEEDED, ran("align", "a-1Gi", "", 1))
	host := strings.TrimPrefix(p.args[len(p.args)-1], "http://")
	// The server speaks no TLS, so each query fails in the client.
	for _, address := range []string{"https://" + secret + "@" + host, "https://" + host + "/?token=" + secret} {
		for _, format := range []string{"text", "json", "html"} {
			answer := p.report(t, "--prometheus", address, "-o", format)
			assert.NotZero(t, answer.code)
			assert.NotContains(t, answer.stdout+answer.stderr, secret)
		}
	}
}
