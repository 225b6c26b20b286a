package inputs_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/flyteorg/flyte/flyteplugins/go/tasks/pluginmachinery/io"
	"github.com/flyteorg/flyte/flytestdlib/storage"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"

	"github.com/flyte-oom/flyte-oom/internal/testaid/storetest"
	"github.com/flyte-oom/flyte-oom/propeller/internal/inputs"
)

type reader struct {
	io.InputReader
	a string
}

func (r reader) Get(context.Context) (*core.LiteralMap, error) {
	all := &core.LiteralMap{}
	return all, prototext.Unmarshal([]byte(`literals {key: "a" value {`+r.a+
		`}} literals {key: "b" value {scalar {primitive {integer: 5}}}}`), all)
}

const file = `scalar {blob {uri: "mem://store/dir/1"}}`

func TestEachKindOfInput(t *testing.T) {
	store := storetest.New()
	store.Put("mem://store/dir/1", strings.Repeat("x", 1400))
	store.Put("mem://store/dir/deep/2", strings.Repeat("x", 600))
	store.Put("mem://store/dir-beside", "x")
	for i := range 300 {
		store.Put(storage.DataReference(fmt.Sprint("mem://store/many/", i)), "x")
	}
	for _, c := range []struct{ literal, names, want string }{
		{literal: file, names: "a", want: "1.4 kB of a"},
		{
			literal: `scalar {blob {uri: "mem://store/dir" metadata {type {dimensionality: MULTIPART}}}}`, names: "a",
			want: "2.0 kB of a",
		},
		{literal: `scalar {structured_dataset {uri: "mem://store/dir/"}}`, names: "a", want: "2.0 kB of a"},
		{literal: `scalar {structured_dataset {uri: "mem://store/dir/1"}}`, names: "a", want: "1.4 kB of a"},
		{literal: `scalar {union {value {` + file + `}}}`, names: "a", want: "1.4 kB of a"},
		{literal: `collection {literals {` + file + `} literals {` + file + `}}`, names: "a", want: "2.8 kB of a"},
		{
			literal: `collection {literals {scalar {primitive {integer: 70}}} literals {scalar {primitive {string_value: "x"}}}}`, names: "a", want: "2 items of a",
		},
		{literal: `scalar {primitive {float_value: 0.5}}`, names: "b a", want: "5.5 a+b"},
		{literal: `scalar {none_type {}}`, names: "a b", want: "5 a+b"},
		{literal: `scalar {primitive {float_value: nan}}`, names: "a", want: "it comes to NaN"},
		{
			literal: `scalar {primitive {boolean: true}}`, names: "a",
			want: "a is not a file, a directory, a dataframe, a number or a collection",
		},
		{literal: file, names: "c", want: "the task has no input c, only [a b]"},
		{literal: `offloaded_metadata {size_bytes: 9}`, names: "a", want: "a is so large that Flyte has offloaded it"},
		{literal: `scalar {blob {uri: "mem://store/none"}}`, names: "a", want: "mem://store/none does not exist"},
		{
			literal: `scalar {blob {uri: "https://127.0.0.1/x"}}`, names: "a",
			want: "it is not in Flyte's store, whose paths start with mem://",
		},
		{literal: `scalar {structured_dataset {uri: "mem://store/many"}}`, names: "a", want: "it has more than 256 files"},
	} {
		input, err := inputs.NewMeter().Measure(t.Context(), "run", strings.Fields(c.names), reader{a: c.literal}, store)
		if err != nil {
			assert.Equal(t, c.want, err.Error())
		} else {
			assert.Equal(t, c.want, input.String())
		}
	}
}

func TestASlowStoreCostsAMapOneWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, meter, began := storetest.New(), inputs.NewMeter(), time.Now()
		store.Put("mem://store/dir/1", "xyz")
		store.Before = func(context.Context) error {
			time.Sleep(10 * time.Second)
			return nil
		}
		for element := range 1000 {
			_, err := meter.Measure(t.Context(), fmt.Sprint(element), []string{"a"}, reader{a: file}, store)
			require.ErrorContains(t, err, "too slow")
		}
		assert.Equal(t, 2*time.Second, time.Since(began))

		time.Sleep(time.Minute)
		input, err := meter.Measure(t.Context(), "0", []string{"a"}, reader{a: file}, store)
		require.NoError(t, err)
		assert.Equal(t, "3 B of a", input.String(), "the run can still teach")
		assert.EqualValues(t, 32, store.Calls.Load())
	})
}
