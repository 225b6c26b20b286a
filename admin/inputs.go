package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	idladmin "github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/admin"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/service"
	"google.golang.org/protobuf/proto"
)

const (
	mostInputBytes  = 256 << 20
	downloadTimeout = 5 * time.Minute
)

// storedInputs returns what an execution ran with. flyteadmin answers with no inputs and no error if they are
// large or its read has failed, and a recovery with none would run with the defaults.
func storedInputs(ctx context.Context, client service.AdminServiceClient, execution *idladmin.Execution,
	launchPlan *idladmin.LaunchPlan) (*core.LiteralMap, error) {
	name := execution.GetId().GetName()
	data, err := client.GetExecutionData(ctx, &idladmin.WorkflowExecutionGetDataRequest{Id: execution.GetId()})
	if err != nil {
		return nil, fmt.Errorf("reading the inputs of %s: %w", name, err)
	}
	if len(data.GetFullInputs().GetLiterals()) > 0 {
		return data.GetFullInputs(), nil
	}
	// flyteadmin stores the defaults too, so an execution has inputs if its launch plan has any.
	expected := len(launchPlan.GetClosure().GetExpectedInputs().GetParameters())
	if launchPlan == nil {
		task, err := client.GetTask(ctx, &idladmin.ObjectGetRequest{Id: execution.GetSpec().GetLaunchPlan()})
		if err != nil {
			return nil, fmt.Errorf("reading the task of %s: %w", name, err)
		}
		expected = len(task.GetClosure().GetCompiledTask().GetTemplate().GetInterface().GetInputs().GetVariables())
	}
	if expected == 0 {
		return data.GetFullInputs(), nil
	}
	cause := "it gives no signed URL for them"
	//nolint:staticcheck // It is the only way to large inputs.
	if address := data.GetInputs().GetUrl(); strings.HasPrefix(address, "http") {
		inputs, err := download(ctx, address)
		if err == nil {
			return inputs, nil
		}
		cause = "their download failed: " + err.Error()
	}
	return nil, fmt.Errorf("flyteadmin did not return the inputs of %s, and %s; try again, or ask an operator to check "+
		"its log and its storage limits", name, cause)
}

func download(ctx context.Context, address string) (*core.LiteralMap, error) {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.New("the URL is invalid")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // The outer error has the URL with its signature.
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	content, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, mostInputBytes))
	inputs := &core.LiteralMap{}
	if err = cmp.Or(err, proto.Unmarshal(content, inputs)); err == nil && len(inputs.GetLiterals()) == 0 {
		err = errors.New("the file is empty")
	}
	return inputs, err
}
