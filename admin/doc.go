// Package admin is the flyteadmin side of flyte-oom, on flyteidl's types alone. It validates and
// carries the policies in requests, overrides the policy of an execution, lists attempts, and recovers
// an execution with more memory.
package admin
