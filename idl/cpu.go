package idl

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// FormatCPU writes millicores as a Kubernetes quantity, such as 500m or 2. It is empty for zero.
func FormatCPU(millicores int64) string {
	if millicores <= 0 {
		return ""
	}
	return resource.NewMilliQuantity(millicores, resource.DecimalSI).String()
}

// Millicores reads what FormatCPU has written. It is zero for anything else.
func Millicores(text string) int64 {
	if text == "" || strings.ContainsAny(text, "eE") {
		return 0 // A large exponent would take the parser minutes.
	}
	quantity, _ := resource.ParseQuantity(text)
	return max(quantity.MilliValue(), 0)
}
