package idl

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Mi is one mebibyte, the unit that sizes are rounded up to.
const Mi int64 = 1 << 20

// The exponent is short because resource.ParseQuantity expands it digit by digit.
var (
	quantityPattern = regexp.MustCompile(`^(\d{1,30}(?:\.\d{1,30})?)([KMGTPE]i|[kMGTPE]|[eE]\+?\d{1,2})?$`)
	misspeltUnit    = regexp.MustCompile(`^(\d{1,30}(?:\.\d{1,30})?)((?i:[kmgtpe]))(?i:i?b?)$`)
)

// ParseMemory reads a memory setting such as "16Gi" and returns it in bytes.
// It refuses less than 1Mi, which is always a slip of the unit.
func ParseMemory(text string) (int64, error) {
	text = compactMemory(text)
	parts := quantityPattern.FindStringSubmatch(text)
	if parts == nil {
		if typo := misspeltUnit.FindStringSubmatch(text); typo != nil {
			return 0, fmt.Errorf("not a Kubernetes memory unit; did you mean %s%si?", typo[1], strings.ToUpper(typo[2]))
		}
		return 0, errors.New("must be a positive amount of memory, such as 512Mi or 16Gi")
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil {
		return 0, fmt.Errorf("must be an amount of memory, such as 16Gi: %w", err)
	}
	if quantity.CmpInt64(math.MaxInt64) >= 0 {
		return 0, errors.New("too large; use less than 8Ei")
	}
	bytes := quantity.Value()
	switch {
	case bytes >= Mi:
		return bytes, nil
	case bytes > 0 && parts[2] == "":
		return 0, fmt.Errorf("a bare number is bytes, and the least is 1Mi; did you mean %sGi?", text)
	default:
		return 0, errors.New("must be at least 1Mi")
	}
}

// compactMemory drops the space in "16 Gi".
func compactMemory(text string) string {
	text = strings.TrimSpace(text)
	if number, unit, found := strings.Cut(text, " "); found && !strings.ContainsAny(unit, "0123456789") {
		return number + strings.TrimSpace(unit)
	}
	return text
}

// FormatMemory writes bytes as the shortest exact Kubernetes quantity, and zero as "".
func FormatMemory(bytes int64) string {
	switch {
	case bytes <= 0:
		return ""
	case bytes%Mi == 0 && bytes%(1024*Mi) != 0:
		return strconv.FormatInt(bytes/Mi, 10) + "Mi"
	case bytes%Mi != 0 && bytes%1000 == 0:
		return resource.NewQuantity(bytes, resource.DecimalSI).String()
	case bytes%1024 != 0:
		return strconv.FormatInt(bytes, 10)
	default:
		return resource.NewQuantity(bytes, resource.BinarySI).String()
	}
}

// MemoryBytes undoes FormatMemory. Anything that is not a positive quantity gives zero.
func MemoryBytes(text string) int64 {
	if !quantityPattern.MatchString(text) {
		return 0
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil {
		return 0
	}
	return QuantityBytes(quantity)
}

// QuantityBytes rounds a quantity up to whole bytes between zero and math.MaxInt64.
func QuantityBytes(quantity resource.Quantity) int64 {
	if bytes, exact := quantity.AsInt64(); exact {
		return max(bytes, 0)
	}
	switch {
	case quantity.Sign() <= 0:
		return 0
	case quantity.CmpInt64(math.MaxInt64) >= 0:
		return math.MaxInt64
	default:
		return quantity.Value()
	}
}
