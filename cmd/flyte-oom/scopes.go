package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flyte-oom/flyte-oom/internal/executions"
)

// scopes returns those that -p and -d leave. flyteadmin itself answers for a mistyped name as for an idle project.
func (r *remoteFlags) scopes(ctx context.Context, client service.AdminServiceClient) ([]executions.Scope, error) {
	all, err := executions.Scopes(ctx, client)
	mayNotList := slices.Contains([]codes.Code{codes.PermissionDenied, codes.Unimplemented}, status.Code(err))
	if mayNotList && r.project != "" && r.domain != "" {
		return []executions.Scope{{Project: r.project, Domain: r.domain}}, nil
	}
	if err != nil {
		return nil, remoteError{err}
	}
	var projects, domains []string
	var asked []executions.Scope
	for _, scope := range all {
		projects = append(projects, scope.Project)
		domains = append(domains, scope.Domain)
		if cmp.Or(r.project, scope.Project) == scope.Project && cmp.Or(r.domain, scope.Domain) == scope.Domain {
			asked = append(asked, scope)
		}
	}
	return asked, cmp.Or(mustBeAmong("project", r.project, projects), mustBeAmong("domain", r.domain, domains))
}

// aboutExecution names a mistyped project or domain, where flyteadmin says only that it lacks the execution.
func aboutExecution(ctx context.Context, client service.AdminServiceClient, id *core.WorkflowExecutionIdentifier,
	err error) error {
	if status.Code(err) == codes.NotFound {
		asked := remoteFlags{project: id.GetProject(), domain: id.GetDomain()}
		if _, mistyped := asked.scopes(ctx, client); mistyped != nil && !errors.As(mistyped, &remoteError{}) {
			return mistyped
		}
	}
	return remoteError{err}
}

func mustBeAmong(noun, name string, known []string) error {
	if name == "" || slices.Contains(known, name) {
		return nil
	}
	slices.Sort(known)
	return fmt.Errorf("flyteadmin has no %s %q; it has %s", noun, name,
		cmp.Or(strings.Join(slices.Compact(known), ", "), "none"))
}
