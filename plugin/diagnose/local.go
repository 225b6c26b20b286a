package diagnose

import (
	"regexp"
	"slices"
	"strings"
)

// localClasses are raised about the task's own process or about one of its children, so their whole message counts.
// Any other exception may quote a server, a warehouse or a hosted job, whose memory is not the task's.
var localClasses = []string{
	// These quote a child process.
	"CalledProcessError", "ErrorReturnCode", "plumbum.ProcessExecutionError", "PapermillExecutionError",
	"CellExecutionError", "_RemoteTraceback", "multiprocessing.RemoteTraceback", "TerminatedWorkerError",
	"ChildFailedError", "ProcessExitedException", "ProcessRaisedException", "Py4JJavaError", "pyspark.PythonException",
	"TypeTransformerFailedError",
	// These come from a library or a runtime inside the process.
	"XGBoostError", "LightGBMError", "CatBoostError", "ResourceExhaustedError", "XlaRuntimeError", "JaxRuntimeError",
	"std::bad_alloc", "St9bad_alloc", "System.OutOfMemoryException", "OutOfMemoryError", "RRuntimeError",
}

var (
	// Ray and sh add the inner class or the exit code to their class's name.
	localClassPattern = regexp.MustCompile(`(^|\.)(RayTaskError(\(\w+\))?|sh\.(ErrorReturnCode|SignalException)_\w+)$`)
	// localOpenings mark a local error whose class is one of Python's or flytekit's.
	localOpenings = regexp.MustCompile(`^(USER:\w+: error=)?\s*(` + strings.Join([]string{
		`Failed to Execute Script`,                             // flytekit's ShellTask
		`Command: .*\n\s*Failed with return code`,              // flytekit's subproc_execute
		`Called process exited with error code`,                // flytekit's check_call
		`={20}`,                                                // torchrun, through flytekit's Elastic
		`Caught .* in .*\n\s*Original Traceback`,               // a worker of torch's DataLoader
		`\[enforce fail at|DefaultCPUAllocator|std::bad_alloc`, // torch and pybind11
		rayTooSmallPattern.String(),                            // ray.init
	}, "|") + `)`)
	// A program raises these to say in its own words that a child has failed.
	generalClasses = []string{"RuntimeError", "Exception", "OSError", "ChildProcessError", "SystemExit"}
)

// isLocal reports whether the exception's message is about the task's own process or its children.
func (r raised) isLocal() bool {
	if r.is(proof) || slices.ContainsFunc(localClasses, r.goesBy) || localClassPattern.MatchString(r.name) {
		return true
	}
	library, _, hasLibrary := strings.Cut(r.name, ".")
	return (!hasLibrary || library == "flytekit") && localOpenings.MatchString(strings.TrimLeft(clip(r.message), ": "))
}

// ownLine is the first line of an exception of a general class, or "". It may tell of a child that was killed.
func (r raised) ownLine() string {
	if !slices.Contains(generalClasses, r.name) {
		return ""
	}
	line, _, _ := strings.Cut(clip(r.message), "\n")
	return line
}
