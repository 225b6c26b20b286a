package learn

import (
	"fmt"
	"strconv"
	"strings"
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
	names, isBytes := strings.CutPrefix(i.Of, BytesOf)
	if !isBytes || i.Amount < 1000 {
		return strconv.FormatFloat(i.Amount, 'g', 12, 64) + " " + i.Of
	}
	amount, units := i.Amount/1000, "kMGTPE"
	for ; amount >= 1000 && len(units) > 1; units = units[1:] {
		amount /= 1000
	}
	return fmt.Sprintf("%.1f %cB of %s", amount, units[0], names)
}
