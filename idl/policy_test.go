package idl_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/flyte-oom/flyte-oom/idl"
	flyteoomv1 "github.com/flyte-oom/flyte-oom/idl/gen/flyteoom/v1"
)

// examples is the table that the Python package passes too.
type examples struct {
	Valid   []struct{ Text, Canonical string }
	Invalid []struct {
		Text     string
		Mentions []string
	}
	Blank   []string
	Layered []struct {
		Layers    []string
		Canonical string
	}
}

func loadExamples(t testing.TB) (table examples) {
	content, err := os.ReadFile("testdata/policies.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(content, &table))
	require.NotEmpty(t, table.Valid)
	require.NotEmpty(t, table.Invalid)
	require.NotEmpty(t, table.Blank)
	require.NotEmpty(t, table.Layered)
	return table
}

func parse(t testing.TB, text string) *idl.Policy {
	policy, err := idl.ParsePolicy(text)
	require.NoError(t, err, text)
	return policy
}

func TestSharedExamples(t *testing.T) {
	table := loadExamples(t)
	for _, example := range table.Valid {
		assert.Equal(t, example.Canonical, idl.FormatPolicy(parse(t, example.Text)), example.Text)
	}
	for _, example := range table.Invalid {
		_, err := idl.ParsePolicy(example.Text)
		for _, mention := range example.Mentions {
			assert.ErrorContains(t, err, mention, example.Text)
		}
	}
}

func TestBlankTextIsNoLayer(t *testing.T) {
	for _, text := range loadExamples(t).Blank {
		assert.Nil(t, parse(t, text))
	}
}

func TestOversizedPolicyIsRefused(t *testing.T) {
	_, err := idl.ParsePolicy(strings.Repeat(" ", idl.MaxPolicyBytes) + "factor=2")
	assert.ErrorContains(t, err, "16 KiB")
}

func TestErrorsAreShortAndFitForATerminal(t *testing.T) {
	_, err := idl.ParsePolicy("\x1b[2J=1,limit=\x1b]0;" + strings.Repeat("é", 3000) + strings.Repeat(",x", 3000))
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "\x1b")
	assert.Less(t, len(err.Error()), 4096)
}

func TestMergeIsKeyByKey(t *testing.T) {
	for _, example := range loadExamples(t).Layered {
		var parsed []*idl.Policy
		for _, layer := range example.Layers {
			parsed = append(parsed, parse(t, layer))
		}
		assert.Equal(t, example.Canonical, idl.FormatPolicy(idl.MergePolicies(parsed...)))
		assert.True(t, proto.Equal(parse(t, example.Layers[0]), parsed[0]), "a layer was changed")
	}
}

func TestValidateHoldsCodeToTheSameRules(t *testing.T) {
	require.NoError(t, idl.ValidatePolicy(&idl.Policy{Factor: proto.Float32(1.5)}))
	for key, policy := range map[string]*idl.Policy{
		"factor":     {Factor: proto.Float32(0)},
		"limit":      {Limit: proto.String("1Gi,factor=3")},
		"exceptions": {Exceptions: &flyteoomv1.ExceptionNames{Names: []string{"a b"}}},
		"delay":      {Delay: durationpb.New(-1)},
		"learn":      {Learn: flyteoomv1.Learn(9).Enum()},
	} {
		assert.ErrorContains(t, idl.ValidatePolicy(policy), key+"=")
	}
}

func TestNodeNames(t *testing.T) {
	plain, policy, err := idl.ParseNodeName("align [hg38] [ OOM : limit=64Gi ] ")
	require.NoError(t, err)
	assert.Equal(t, "align [hg38] [oom: limit=64Gi]", idl.FormatNodeName(plain, policy))

	plain, policy, err = idl.ParseNodeName("book a [room: 4]")
	require.NoError(t, err)
	assert.Nil(t, policy)
	assert.Equal(t, "book a [room: 4]", plain)

	_, _, err = idl.ParseNodeName("align [oom: limit=64Gi")
	assert.ErrorContains(t, err, "must end with the policy")
}

func FuzzParsePolicy(f *testing.F) {
	table := loadExamples(f)
	for _, example := range table.Valid {
		f.Add(example.Text)
	}
	for _, example := range table.Invalid {
		f.Add(example.Text)
	}
	for _, text := range []string{"---", "---\n---\n", "a: &a [*a]", "{factor: 2}\n---\n{factor: 3}", "[1]"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		policy, err := idl.ParsePolicy(text)
		if err != nil {
			require.Nil(t, policy)
			return
		}
		canonical := idl.FormatPolicy(policy)
		require.NoError(t, idl.ValidatePolicy(policy))
		require.Equal(t, canonical, idl.FormatPolicy(parse(t, canonical)))
	})
}

func TestJSONMayEscapeASlash(t *testing.T) {
	policy, err := idl.ParsePolicy(`{"messages": ["no space in \/dev\/shm", "back\\/slash"]}`)
	require.NoError(t, err)
	assert.Equal(t, []string{"no space in /dev/shm", `back\/slash`}, policy.GetMessages().GetValues())
}
