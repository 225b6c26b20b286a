package executions

import (
	"context"
	"fmt"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
)

// inAnyState is needed because flyteadmin leaves out what is archived, unless a filter names the state.
const inAnyState = "gte(state,0)"

// Scope is one domain of one project.
type Scope struct{ Project, Domain string }

// UsualNamespace is that of the scope's pods, unless the operator has set another pattern.
func (s Scope) UsualNamespace() string { return s.Project + "-" + s.Domain }

// Scopes lists all, those of archived projects too.
func Scopes(ctx context.Context, client service.AdminServiceClient) (scopes []Scope, err error) {
	err = eachPage(func(token string) (string, error) {
		page, err := client.ListProjects(ctx, &admin.ProjectListRequest{Limit: pageSize, Token: token, Filters: inAnyState})
		for _, project := range page.GetProjects() {
			for _, domain := range project.GetDomains() {
				scopes = append(scopes, Scope{project.GetId(), domain.GetId()})
			}
		}
		return page.GetToken(), err
	})
	if err != nil {
		return nil, fmt.Errorf("listing the projects: %w", err)
	}
	return scopes, nil
}

// CreatedBetween is a filter for List that includes archived executions.
func CreatedBetween(since, until time.Time) string {
	return fmt.Sprintf("gte(execution_created_at,%s)+lt(execution_created_at,%s)+%s", since.UTC().Format(time.RFC3339),
		until.UTC().Format(time.RFC3339), inAnyState)
}
