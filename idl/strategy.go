package idl

import (
	"fmt"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"google.golang.org/protobuf/proto"

	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
)

// ToFlyte converts a strategy to flyteidl's type, which holds on_oom as an unknown field.
// That survives gRPC but not JSON: the admin package moves it to carriers that reach propeller.
func ToFlyte(strategy *flyteoomv1.RetryStrategy) (*core.RetryStrategy, error) {
	converted := &core.RetryStrategy{}
	return converted, convert(strategy, converted)
}

// FromFlyte undoes ToFlyte.
func FromFlyte(strategy *core.RetryStrategy) (*flyteoomv1.RetryStrategy, error) {
	converted := &flyteoomv1.RetryStrategy{}
	return converted, convert(strategy, converted)
}

func convert(from, to proto.Message) error {
	wire, err := proto.Marshal(from)
	if err == nil {
		err = proto.Unmarshal(wire, to)
	}
	if err != nil {
		return fmt.Errorf("converting the retry strategy: %w", err)
	}
	return nil
}
