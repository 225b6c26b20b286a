package learn

import (
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Input is the size of the inputs that a policy's scales-with names. Its zero value is unknown.
type Input struct {
	Amount float64
	// Of is the unit and the names, such as "bytes of reads". Amounts of different things do not compare.
	Of string
}

// BytesOf starts the Of of files.
const BytesOf = "bytes of "

// String gives a phrase such as "1.4 GB of reads".
func (i Input) String() string {
	if names, isBytes := strings.CutPrefix(i.Of, BytesOf); isBytes {
		return humanize.Bytes(uint64(i.Amount)) + " of " + names
	}
	return strconv.FormatFloat(i.Amount, 'g', 12, 64) + " " + i.Of
}
