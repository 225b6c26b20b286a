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
	gpuPattern = regexp.MustCompile(`\b((?i:cuda|gpu|rmm|device memory)|HIP|(cuda|hip)[A-Z]\w+|GPU_\d\w*|cuMem\w+` +
		`|CU(DA|BLAS|DNN|FFT|SOLVER|SPARSE)_\w+)\b`)
	// A folder that is called cuda says nothing about which memory ran out.
	pathPattern        = regexp.MustCompile(`(^|[\s'"(=:])/\S*`)
	otherSignalPattern = regexp.MustCompile(`\bSIG(SEGV|ABRT|BUS|ILL|FPE|TERM)\b`)
	shortagePattern    = regexp.MustCompile(`(?i)out.of.memory|alloc|exhausted|\bOOM\b|(enough|insufficient).*memory`)
	// How numpy, Arrow, DuckDB, torch, JAX, R, Go and Rust give the size of an allocation that failed.
	allocationPattern = regexp.MustCompile(
		`(?:[Aa]llocate|allocating|alloc of size|allocate (?:data|(?:memory )?block|vector) of size|allocation of) ` +
			`(\d[\d,]{0,30}(?:\.\d{0,9})?)(?: ?([kKMGTPEZY])(i)?[bB]\b| bytes\b|-byte\b| failed\b)`)
	// Nextflow's units are powers of 1024.
	requirementPattern = regexp.MustCompile(`available memory -- req: ` + sizeWithUnit)
)

// sizeWithUnit has the groups that bytesIn reads.
const sizeWithUnit = `(\d{1,30}(?:\.\d{1,9})?) ?(?:([kKMGTP])(i)?B|bytes?)?`

// matchException returns the first cause that counts as OOM.
func matchException(causes []raised, listed []string) (raised, bool) {
	for _, cause := range causes {
		if cause.counts(listed) {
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

func (r raised) counts(listed []string) bool {
	if !r.is(proof) && !slices.ContainsFunc(listed, r.goesBy) {
		return false
	}
	if r.is(alsoForGPUs) && isAboutAGPU(r.message) {
		return false
	}
	_, incurable := findSign(noCure, r.site+"\n"+r.text())
	return !incurable
}

// text is the exception as it was printed, less the middle of a long message.
func (r raised) text() string {
	start := clip(r.message)
	if len(r.message) > len(start)+longestTail {
		return r.name + ": " + start + "\n" + tail(r.message)
	}
	return r.name + ": " + r.message
}

// isAboutAGPU reports whether the first line names a GPU, or a later one says that a GPU is full.
func isAboutAGPU(message string) bool {
	firstLine, _, _ := strings.Cut(clip(message), "\n")
	return namesAGPU(firstLine) || tellsOfAFullGPU(message)
}

func tellsOfAFullGPU(text string) bool {
	for line := range strings.Lines(tail(text)) {
		if line = clip(line); shortagePattern.MatchString(line) && namesAGPU(line) {
			return true
		}
	}
	return false
}

func namesAGPU(line string) bool {
	// TensorFlow names the device in what looks like a path.
	return strings.Contains(line, "device:GPU") || gpuPattern.MatchString(pathPattern.ReplaceAllString(line, " "))
}

// allocationIn returns the bytes that a failed allocation asked for, or zero.
func allocationIn(message string) int64 {
	if match := requirementPattern.FindStringSubmatch(clip(message)); match != nil {
		return bytesIn([]string{match[1], match[2], "i"})
	}
	if match := allocationPattern.FindStringSubmatch(clip(message)); match != nil && !isAboutAGPU(message) {
		return bytesIn(match[1:])
	}
	return 0
}

// bytesIn takes a number, a unit's letter, and an "i" for a power of 1024.
func bytesIn(parts []string) int64 {
	amount, _ := strconv.ParseFloat(strings.ReplaceAll(parts[0], ",", ""), 64)
	if unit := strings.ToUpper(parts[1]); unit != "" {
		base := map[bool]float64{true: 1024, false: 1000}[parts[2] != ""]
		amount *= math.Pow(base, float64(strings.Index("KMGTPEZY", unit)+1))
	}
	return int64(min(amount, 1<<62))
}
