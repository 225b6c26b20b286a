package diagnose

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The Python package passes the same examples.
func TestWhichExceptionsCount(t *testing.T) {
	content, err := os.ReadFile("../../idl/testdata/exceptions.json")
	require.NoError(t, err)
	var examples []struct {
		Name, Message string
		Listed        []string
		Counts        bool
	}
	require.NoError(t, json.Unmarshal(content, &examples))
	require.NotEmpty(t, examples)
	for _, example := range examples {
		_, matched := matchException(unwrapped([]raised{{name: example.Name, message: example.Message}}), example.Listed)
		assert.Equal(t, example.Counts, matched, "%+v", example)
	}
	// A sign with no example could be missing from the Python package.
	for _, s := range signs {
		if s.means == noCure {
			assert.True(t, s.words.Match(content), "no example says %s", s.words)
		}
	}
}
