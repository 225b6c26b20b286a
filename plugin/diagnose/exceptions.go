package diagnose

import (
	"math"
	"regexp"
	"slices"
	"strconv"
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
		`SIGKILL\(-9\)|[Ss]ignal 9 \(SIGKILL\)|terminated with signal SIGKILL|killed by signal: Killed|[Rr]eturn[ -]code:? (137|-9)\b`)
	otherSignalPattern = regexp.MustCompile(`\bSIG(SEGV|ABRT|BUS|ILL|FPE|TERM)\b`)
	// How numpy, Arrow, DuckDB, torch, R and Rust give the size of an allocation that failed.
	allocationPattern = regexp.MustCompile(`(?:[Aa]llocate|alloc of size|allocate (?:data|block|vector) of size|allocation of) ` +
		`(\d[\d,]{0,30}(?:\.\d{0,9})?)(?: ?([kKMGTPEZY])(i)?[bB]\b| bytes\b| failed\b)`)
)

// matchException returns the first cause that counts as OOM.
func matchException(causes []raised, listed []string) (raised, bool) {
	for _, cause := range causes {
		if isBuiltIn(cause) || slices.ContainsFunc(listed, cause.goesBy) {
			return cause, true
		}
	}
	return raised{}, false
}

// goesBy reports whether a user who writes name means this exception. A library often defines a class in
// an inner or a native module and exports it from the top, as _duckdb.X is duckdb.X.
func (r raised) goesBy(name string) bool {
	split := func(name string) (library, class string) {
		library, _, _ = strings.Cut(name, ".")
		return strings.TrimLeft(library, "_"), name[strings.LastIndexByte(name, '.')+1:]
	}
	library, class := split(name)
	ownLibrary, ownClass := split(r.name)
	return r.named(name) || (class == ownClass && library == ownLibrary)
}

func isBuiltIn(cause raised) bool {
	// PyCUDA has a class of its own that is called MemoryError, so that name must stand alone.
	known := cause.name == "MemoryError" || cause.name == "builtins.MemoryError" ||
		cause.named("_ArrayMemoryError") || cause.named("ArrowMemoryError") ||
		// These two size themselves from the container, and raise before the kernel would kill them.
		cause.goesBy("duckdb.OutOfMemoryException") || cause.goesBy("ray.OutOfMemoryError")
	return known && !isAboutAGPU(cause.message)
}

func isAboutAGPU(message string) bool {
	firstLine, _, _ := strings.Cut(clip(message), "\n")
	return gpuPattern.MatchString(pathPattern.ReplaceAllString(firstLine, " "))
}

func childWasKilled(causes []raised) bool {
	return slices.ContainsFunc(causes, func(cause raised) bool {
		// The pools know only that a worker is gone. A crash in it would look the same.
		lostWorker := slices.ContainsFunc([]string{"BrokenProcessPool", "DeadKernelError", "KilledWorker", "WorkerCrashedError"}, cause.named)
		message := clip(cause.message)
		return killedChildPattern.MatchString(message) || (lostWorker && !otherSignalPattern.MatchString(message))
	})
}

// allocationIn returns the bytes that a failed allocation asked for, or zero.
func allocationIn(message string) int64 {
	match := allocationPattern.FindStringSubmatch(clip(message))
	if match == nil || isAboutAGPU(message) {
		return 0
	}
	amount, _ := strconv.ParseFloat(strings.ReplaceAll(match[1], ",", ""), 64)
	if unit := strings.ToUpper(match[2]); unit != "" {
		base := map[bool]float64{true: 1024, false: 1000}[match[3] != ""]
		amount *= math.Pow(base, float64(strings.Index("KMGTPEZY", unit)+1))
	}
	return int64(min(amount, 1<<62))
}
