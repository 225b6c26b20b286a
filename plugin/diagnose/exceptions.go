package diagnose

import (
	"regexp"
	"slices"
	"strings"
)

// OutOfMemoryCode is the error code that always counts as OOM. The Python package sets it.
const OutOfMemoryCode = "USER:OutOfMemory"

var (
	// RAPIDS and Arrow raise the built-in classes for device memory too.
	gpuPattern = regexp.MustCompile(`\b((?i:cuda|gpu|rmm|device memory)|HIP|(cuda|hip)[A-Z]\w+|cuMem\w+|CU(DA|BLAS|DNN|FFT|SOLVER|SPARSE)_\w+)\b`)
	// A folder that is called cuda says nothing about which memory ran out.
	pathPattern = regexp.MustCompile(`(^|[\s'"(=:])/\S*`)
	// How subprocess, joblib, billiard and torch describe a child that got SIGKILL.
	killedChildPattern = regexp.MustCompile(`died with <Signals\.SIGKILL|died with signal 9\b|exit status (137|247|-9)\b|` +
		`SIGKILL\(-9\)|[Ss]ignal 9 \(SIGKILL\)|terminated with signal SIGKILL|killed by signal: Killed|[Rr]eturn code:? (137|-9)\b`)
)

// matchException returns the name of the first cause that counts as OOM, or "".
func matchException(causes []raised, listed []string) string {
	for _, cause := range causes {
		if isBuiltIn(cause) || slices.ContainsFunc(listed, cause.named) {
			return plain(cause.name)
		}
	}
	return ""
}

func isBuiltIn(cause raised) bool {
	// PyCUDA has a class of its own that is called MemoryError, so that name must stand alone.
	known := cause.name == "MemoryError" || cause.name == "builtins.MemoryError" ||
		cause.named("_ArrayMemoryError") || cause.named("ArrowMemoryError")
	firstLine, _, _ := strings.Cut(cause.message, "\n")
	return known && !gpuPattern.MatchString(pathPattern.ReplaceAllString(firstLine, " "))
}

func childWasKilled(causes []raised) bool {
	return slices.ContainsFunc(causes, func(cause raised) bool { return killedChildPattern.MatchString(cause.message) })
}
