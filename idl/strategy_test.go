package idl_test

import (
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-oom/flyte-oom/idl"
	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
)

func TestStrategyPassesThroughFlytesTypeWhole(t *testing.T) {
	ours := &flyteoomv1.RetryStrategy{
		Retries: 3,
		OnOom: parse(
			t,
			"factor=1.5,limit=8Gi,exceptions=A|B,sigkill=true,only-oom=false,delay=1s,max-delay=1m,learn=fit,enabled=true",
		),
	}
	theirs, err := idl.ToFlyte(ours)
	require.NoError(t, err)
	assert.EqualValues(t, 3, theirs.GetRetries())
	back, err := idl.FromFlyte(theirs)
	require.NoError(t, err)
	assert.True(t, proto.Equal(ours, back), "%v", back)

	// This is why the policy needs other carriers.
	asJSON, err := protojson.Marshal(theirs)
	require.NoError(t, err)
	assert.JSONEq(t, `{"retries":3}`, string(asJSON))
}

func TestFlytesStrategyPassesThroughOursWhole(t *testing.T) {
	theirs := &core.RetryStrategy{Retries: 7}
	ours, err := idl.FromFlyte(theirs)
	require.NoError(t, err)
	assert.EqualValues(t, 7, ours.GetRetries())
	assert.Empty(t, ours.ProtoReflect().GetUnknown())
	back, err := idl.ToFlyte(ours)
	require.NoError(t, err)
	assert.True(t, proto.Equal(theirs, back))
	assert.Equal(t, 1, theirs.ProtoReflect().Descriptor().Fields().Len(),
		"flyteidl has a new field; add it to policy.proto")
}

func TestWireFormatHasTheProposalsFieldNumbers(t *testing.T) {
	wire, err := proto.Marshal(&flyteoomv1.RetryStrategy{Retries: 3, OnOom: parse(t, "factor=2,limit=1Gi")})
	require.NoError(t, err)
	assert.Equal(t, "\x0a\x0a"+"\x0d\x00\x00\x00\x40"+"\x12\x031Gi"+"\x28\x03", string(wire))
}
