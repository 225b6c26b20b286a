package idl_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/flyte-oom/flyte-oom/idl"
)

var badRecords = map[string]string{
	``:                                     "unreadable",
	`n1`:                                   "unreadable",
	`{"ooms":1}`:                           "unreadable",
	`{"v":1,"ooms":-1}`:                    "unreadable",
	`{"v":1,"tried":["\u001b[2J"]}`:        "not a size",
	`{"v":1,"sizes":[{"limit":"1e9999"}]}`: "not a size",
	`{"v":2,"sizes":"in another shape"}`:   "newer flyte-oom",
}

func TestBadRecordsAreRefused(t *testing.T) {
	for text, want := range badRecords {
		_, err := idl.ParseRecord(text)
		require.ErrorContains(t, err, want, text)
	}
	_, err := idl.ParseRecord(`{"v":1}` + strings.Repeat(" ", idl.MaxRecordBytes))
	assert.ErrorContains(t, err, "longer than")
}

func TestALongListOfSizesKeepsItsEnds(t *testing.T) {
	record := &idl.Record{}
	for size := range int64(100) {
		record.Tried = append(record.Tried, idl.FormatMemory((size+1)*idl.Mi))
	}
	text, err := idl.FormatRecord(record)
	require.NoError(t, err)
	assert.Regexp(t, `"tried":\["1Mi","8\dMi",.*"100Mi"\]`, text)
	assert.Len(t, record.GetTried(), 100)
}

func TestMemoryIsWrittenExactly(t *testing.T) {
	for bytes, want := range map[int64]string{
		0: "", 1 << 30: "1Gi", 1229 << 20: "1229Mi", 16e9: "16G", 1536: "1536", 5 << 10: "5Ki",
		math.MaxInt64: "9223372036854775807",
	} {
		assert.Equal(t, want, idl.FormatMemory(bytes))
		assert.Equal(t, bytes, idl.MemoryBytes(want))
	}
}

func FuzzParseRecord(f *testing.F) {
	f.Add(
		`{"v":1,"ooms":2,"attempt":1,"sizes":[{"request":"400Mi","limit":"400Mi"}],"tried":["100Mi"],"at":"1","later":1}`,
	)
	for text := range badRecords {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		record, err := idl.ParseRecord(text)
		if err != nil {
			require.NotContains(t, err.Error(), "\x1b")
			return
		}
		record.Tried = nil
		written, err := idl.FormatRecord(record)
		require.NoError(t, err)
		again, err := idl.ParseRecord(written)
		require.NoError(t, err)
		require.True(t, proto.Equal(record, again))
	})
}
