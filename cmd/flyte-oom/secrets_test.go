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
		"prometheus: {address: 'http://host', http: {basic_auth: {password:SECRET}}}",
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

func TestAMistakeInAFileShowsNoValue(t *testing.T) {
	for flag, contents := range map[string][]string{
		"--prometheus-http-config": {
			"basic_auth:\n  username: a\n  password:SECRET\n", "basic_auth: {username: a, password:SECRET}", "password:SECRET",
			"proxy_url: http://a:SECRET%@host", strings.Repeat("#SECRET\n", 1<<18),
		},
		"--config": {
			"admin: {endpoint: 'host:1', httpProxyURL: 'http://a:SECRET%@host'}", "admin: {insecure: SECRET}", "admin: SECRET",
			"admin:\n  clientSecret:SECRET\n  endpoint: a\n", "admin: {endpoint: 'https://a:SECRET@host/path'}",
		},
	} {
		for _, content := range contents {
			answer := cli(t, "", "attempts", "a", "-p", "p", "-d", "d", "--prometheus", "http://127.0.0.1:1", flag,
				file(t, strings.ReplaceAll(content, "SECRET", secret)))
			assert.Equal(t, exitBadInput, answer.code, "%.60s", content)
			assert.NotContains(t, answer.stdout+answer.stderr, secret)
		}
	}
	answer := cli(t, "", "attempts", "a", "-p", "p", "-d", "d", "--endpoint", "https://127.0.0.1:1")
	assert.Equal(t, exitBadInput, answer.code)
	assert.Contains(t, answer.stderr, "with no https://")
}
