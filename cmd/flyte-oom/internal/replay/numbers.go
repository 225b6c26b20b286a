package replay

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// The forms of a number, by its decimal mark.
var numberPatterns = map[rune]*regexp.Regexp{
	'.': regexp.MustCompile(`^(\d+|[1-9]\d{0,2}([, '\x{a0}\x{202f}]\d{3})+)(\.\d*)?([eE][+-]?\d+)?$`),
	',': regexp.MustCompile(`^(\d+|[1-9]\d{0,2}([. '\x{a0}\x{202f}]\d{3})+)(,\d*)?([eE][+-]?\d+)?$`),
}

var (
	errNoNumber  = errors.New("must be a number from 0 to 1e18")
	errAmbiguous = errors.New("its mark may be for decimals or for thousands; save the numbers without thousands " +
		"separators or without decimals")
)

// notation is the decimal marks that a file's numbers prove to be in use. 450.125 alone proves neither.
type notation map[rune]bool

func (n notation) see(text string) {
	if dot, comma := numberPatterns['.'].MatchString(text), numberPatterns[','].MatchString(text); dot != comma {
		n['.'], n[','] = n['.'] || dot, n[','] || comma
	}
}

func (n notation) parse(text string) (int64, error) {
	dot, comma := parseWith('.', text), parseWith(',', text)
	switch {
	case dot < 0 && comma < 0:
		return 0, errNoNumber
	case dot < 0 || comma < 0 || dot == comma:
		return max(dot, comma), nil
	case n['.'] == n[',']:
		return 0, errAmbiguous
	case n['.']:
		return dot, nil
	default:
		return comma, nil
	}
}

// parseWith returns -1 for what is no number with that decimal mark.
func parseWith(mark rune, text string) int64 {
	if !numberPatterns[mark].MatchString(text) {
		return -1
	}
	number, err := strconv.ParseFloat(strings.Map(func(r rune) rune {
		switch {
		case r == mark:
			return '.'
		case strings.ContainsRune("., '\u00a0\u202f", r):
			return -1
		default:
			return r
		}
	}, text), 64)
	if err != nil || number > 1e18 {
		return -1
	}
	return int64(math.Round(number))
}

var scientificPattern = regexp.MustCompile(`^\d[.,]?(\d*)[eE]\+?(\d+)$`)

// isRounded reports whether a time in milliseconds has lost its seconds. A short one such as 3.6E+06 is taken for exact.
func isRounded(text string, value int64) bool {
	match := scientificPattern.FindStringSubmatch(text)
	if match == nil {
		return false
	}
	exponent, _ := strconv.Atoi(match[2])
	return exponent-len(match[1]) > 3 && (len(match[1]) > 1 || value >= 1e11)
}
