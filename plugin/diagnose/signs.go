package diagnose

import (
	"regexp"
	"slices"
	"strings"
)

// meaning is what a sign says about memory.
type meaning int

const (
	// proof is bound to happen again at the same size.
	proof meaning = iota
	// refusal is host memory that was not granted. A limit of the program's own can be the cause, so it is a guess.
	refusal
	// lostWorker is a pool's worker that has gone, perhaps by SIGKILL.
	lostWorker
	// optIn counts only if the policy lists it.
	optIn
	// noCure never counts, whatever the policy lists.
	noCure
	// alsoForGPUs is a class that is raised for the host's memory and for a GPU's.
	alsoForGPUs
	// closing is what a launcher raises after its child has printed its own report.
	closing
)

// sign is an exception's class, or words in a line of a crash report.
type sign struct {
	means meaning
	class string
	words *regexp.Regexp
	// note says what is no cure, or what to set for an opt-in. "%s" stands for the words.
	note string
}

var says = regexp.MustCompile

// signs is all that we know of what runtimes say. Among signs of one meaning, the first that matches wins.
var signs = []sign{
	// Python
	{means: proof, class: "builtins.MemoryError"},
	{means: proof, class: "_ArrayMemoryError"},
	{means: proof, class: "ArrowMemoryError"},
	{means: alsoForGPUs, class: "builtins.MemoryError"},
	{means: alsoForGPUs, class: "ArrowMemoryError"},
	{means: alsoForGPUs, class: "RuntimeError"},
	{means: closing, class: "CalledProcessError"},
	{means: lostWorker, class: "BrokenProcessPool"},
	{means: lostWorker, class: "DeadKernelError"},
	{means: lostWorker, class: "TerminatedWorkerError"},
	{means: lostWorker, class: "WorkerLostError"},
	{means: lostWorker, words: says(`subprocesses has abruptly died`)},
	{
		means: noCure, words: says(`[Pp]arser stack overflow|[/\\]ast\.py", line \d+, in parse$`),
		note: "the depth of Python's parser",
	},
	{means: noCure, words: says(`write\+execute memory`), note: "a security setting"},
	{means: noCure, words: says(`can't start new thread`), note: threadLimit},

	// DuckDB and Ray size themselves from the container, and raise before the kernel would kill them.
	{means: proof, class: "duckdb.OutOfMemoryException"},
	{means: noCure, words: says(`failed to offload|max_temp_directory_size`), note: "a full spill disk"},
	{means: noCure, words: says(`Failed to change memory limit`), note: "a change of DuckDB's memory_limit"},
	{means: proof, class: "ray.OutOfMemoryError"},
	{means: refusal, words: rayTooSmallPattern},
	{means: lostWorker, class: "WorkerCrashedError"},
	// Dask
	{means: lostWorker, class: "KilledWorker"},

	// torch
	{means: refusal, words: says(`DefaultCPUAllocator: (can't allocate|not enough) memory`)},
	{means: closing, class: "ChildFailedError"},
	{means: closing, class: "ProcessExitedException"},
	{means: noCure, words: says(`unable to mmap \d+ bytes`), note: mappingLimit},
	// TensorFlow
	{means: refusal, words: says(`OOM when allocating tensor.*device:CPU`)},
	{means: alsoForGPUs, class: "ResourceExhaustedError"},
	// JAX
	{means: refusal, words: says(`RESOURCE_EXHAUSTED: Out of memory allocating`)},
	{
		means: noCure, words: says(`RESOURCE_EXHAUSTED: Out of memory while trying to allocate`),
		note: "an accelerator's memory",
	},
	{means: alsoForGPUs, class: "XlaRuntimeError"},
	{means: alsoForGPUs, class: "JaxRuntimeError"},

	// C and C++, and the libraries that quote them
	{means: refusal, words: says(`std::bad_alloc|St9bad_alloc`)},
	{means: alsoForGPUs, class: "std::bad_alloc"},
	{means: alsoForGPUs, class: "XGBoostError"},
	{means: noCure, words: says(`pthread_create failed`), note: threadLimit},
	{means: noCure, words: says(`max_map_count`), note: mappingLimit},
	// Rust
	{means: refusal, words: says(`memory allocation of \d+ bytes failed`)},
	// R
	{means: refusal, words: says(`cannot allocate (vector|memory block) of size`)},
	// Julia
	{means: refusal, words: says(`\bOutOfMemoryError\(\)|^OutOfMemoryError:$`)},
	// .NET
	{means: refusal, words: says(`System\.OutOfMemoryException|^(Std(Err|Out): )?Out of memory\.$`)},
	// Go prints its reason before all its stacks, so the end of the log may have only those.
	{
		means: refusal,
		words: says(`runtime: out of memory: cannot allocate|` +
			`fatal error: (runtime: )?(out of memory|cannot allocate memory)`),
	},
	{means: noCure, words: says(`failed to create new OS thread`), note: threadLimit},
	{
		means: optIn, words: says(`^runtime\.goexit\(`),
		note: "a Go program crashed, and the end of its log does not say why; if it lacks memory, set exit-codes=2",
	},
	// The JVM and Node have a heap limit of their own, which may not follow the container's.
	{
		means: optIn, words: says(`java\.lang\.OutOfMemoryError`),
		note: "%s does not count by default, since the program may have a limit of its own; if more memory helps it, set " +
			"exceptions=%s",
	},
	{means: noCure, words: says(`unable to create (new )?native thread`), note: threadLimit},
	{means: noCure, words: says(`OutOfMemoryError: Map failed`), note: mappingLimit},

	// Nextflow's local executor takes the container's limit for the machine's memory.
	{means: refusal, words: says(`Process requirement exceeds? available memory`)},

	// Any other program, and a failed fork
	{
		means: optIn, words: says(`(?i)(heap )?out of memory|can(not|'t) allocate memory`),
		note: `the error says "%s", which does not count by default; if more memory helps, set messages=%s`,
	},
}

var (
	// sigkillPattern finds a process's end by signal 9, whoever reports it. The signal is given by its name or number,
	// or as the exit code 137, 247 or -9, or in a shell's word "Killed".
	sigkillPattern = regexp.MustCompile(`(?i)` + strings.Join([]string{
		`\bsignal(?: number| code)?\W{1,3}(?:9|kill|killed)\b`,
		`\b(?:signal|with|by|from|to|got|received|are|was)(?: an?| the)?\W{1,3}(?:signals\.)?sigkill\b`,
		`\b(?:exit(?:ed|s)?(?: with)?|(?:exit|return)\w*[\w -]{0,16}?(?:code|status|value)(?: of| was)?|rc|\] error)` +
			`[ :=('"]{0,6}(?:137|247|-9)\b`,
		`(?-i:(?:^|: line \d+: +\d+ |StdErr: )Killed(?:\s{2}|\s*$))`,
	}, "|"))
	// Ray refuses to start if its shares of the container are too small.
	rayTooSmallPattern = regexp.MustCompile(
		`Attempting to cap object store memory usage at|After taking into account object store (and redis )?memory usage`)
	// A launcher sends that signal itself, once one of its processes has failed for any reason.
	sendingPattern = regexp.MustCompile(`(?i)\b(?:send|sending|sent)\b`)
)

const (
	threadLimit  = "a limit on threads"
	mappingLimit = "a limit on memory mappings"
)

// is reports whether the exception's class has the meaning.
func (r raised) is(means meaning) bool {
	return slices.ContainsFunc(signs, func(s sign) bool {
		// PyCUDA has a class of its own that is called MemoryError, so a built-in name must stand alone.
		builtIn, isBuiltIn := strings.CutPrefix(s.class, "builtins.")
		return s.means == means && s.class != "" && (r.goesBy(s.class) || (isBuiltIn && r.name == builtIn))
	})
}

// match is a sign that was found in a line.
type match struct {
	line, words, note string
}

// findSign passes over lines about a GPU.
func findSign(means meaning, report string) (match, bool) {
	for _, s := range signs {
		if s.means != means || s.words == nil {
			continue
		}
		for line := range strings.Lines(report) {
			line = strings.TrimSpace(clip(line))
			if words := s.words.FindString(line); words != "" && (means == lostWorker || means == noCure || !isAboutAGPU(line)) {
				words = plain(words)
				return match{line, words, strings.ReplaceAll(s.note, "%s", words)}, true
			}
		}
	}
	return match{}, false
}
