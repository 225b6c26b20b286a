package diagnose

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/flyte-oom/flyte-oom/internal/base/sizing"
)

func raising(exception string) string {
	return errorFile(frames+exception, exception[strings.LastIndexByte(strings.Split(exception, ":")[0], '.')+1:])
}

func shellTask(code int, stdout, stderr string) string {
	return raising(fmt.Sprintf("flytekit.exceptions.user.FlyteRecoverableException: USER:Recoverable: error=Failed to "+
		"Execute Script, return-code %d \n"+
		"Current directory contents: .\n%sStdOut: %s\nStdErr: %s\n", code, strings.Repeat("-sample.bam\n", 1000),
		stdout, stderr))
}

func notebook(name, message string) string {
	return raising("papermill.exceptions.PapermillExecutionError: \n------\nException encountered at \"In " +
		"[2]\":\n\x1b[0;31m------\x1b[0m\n" +
		"\x1b[0;31m" + name + "\x1b[0m                    Traceback (most recent call last)\nCell In[2], line 1\n----> 1 " +
		"load()\n\n\x1b[0;31m" + name + "\x1b[0m: " + message)
}

func prefixed(prefix, text string) (all string) {
	for line := range strings.Lines(text) {
		all += prefix + line
	}
	return all
}

func group(members ...string) string {
	text := "  + Exception Group " + strings.TrimPrefix(prefixed("  | ", frames+"ExceptionGroup: failed\n"), "  | ")
	for i, member := range members {
		text += fmt.Sprintf("    +---------------- %d ----------------\n", i+1) + prefixed("    | ", member)
	}
	return text + "    +------------------------------------\n"
}

const jvm = "exceptions=java.lang.OutOfMemoryError"

// want is the evidence and the allocation, or else a part of the reason.
var programs = map[string]struct{ policy, errorFile, log, want string }{
	"Python in ShellTask": {errorFile: shellTask(1, "", frames+"MemoryError"), want: "exception"},
	"a handled error in ShellTask": {
		errorFile: shellTask(1, frames+"MemoryError\nsmaller", frames+"KeyError: 1"), want: "no sign",
	},
	"a JVM on ShellTask's line": {
		policy: jvm, errorFile: shellTask(1, "", `Exception in thread "main" java.lang.OutOfMemoryError: Java heap space`),
		want: "exception",
	},
	"a JVM's one-line exit": {
		policy: jvm, log: "Terminating due to java.lang.OutOfMemoryError: Java heap space\n", want: "exception",
	},
	"the same in ShellTask": {
		policy: jvm, errorFile: shellTask(3, "Terminating due to java.lang.OutOfMemoryError: Java heap space", ""),
		want: "exception",
	},
	"a JVM with no room to report": {
		policy: jvm, log: "\nException: java.lang.OutOfMemoryError thrown from the UncaughtExceptionHandler in thread " +
			"\"main\"\n", want: "exception",
	},
	"a JVM under subprocess": {
		policy: jvm, log: "Exception in thread \"main\" java.lang.OutOfMemoryError: heap\n" + frames +
			"subprocess.CalledProcessError: Command 'java' failed\n", want: "exception",
	},
	"a JVM under Py4J": {
		policy: jvm, errorFile: raising("py4j.protocol.Py4JJavaError: An error occurred.\n: java.lang.OutOfMemoryError: " +
			"heap\n\tat A.a(A.java:1)"), want: "exception",
	},
	"C++ in ShellTask": {
		policy:    "exceptions=std::bad_alloc",
		errorFile: shellTask(134, "", "terminate called after throwing an instance of 'std::bad_alloc'"), want: "exception",
	},
	"a notebook": {
		errorFile: notebook("MemoryError", "Unable to allocate 7.5 GiB for an array"), want: "exception 8053063680",
	},
	"DuckDB in a notebook": {
		errorFile: notebook("OutOfMemoryException", "Out of Memory Error: could not pin block"), want: "exception",
	},
	"a GPU in a notebook": {errorFile: notebook("MemoryError", "CUDA error: out of memory"), want: "a GPU's memory"},
	"a bug in a notebook": {
		errorFile: notebook("NameError", "name 'MemoryError2' is not defined"), want: "no sign",
	},
	"a DataLoader worker": {
		errorFile: raising("RuntimeError: Caught an error in worker 0.\nOriginal " + frames + "MemoryError"),
		want:      "exception",
	},
	"Ray's remote task": {
		errorFile: raising("ray.exceptions.RayTaskError(MemoryError): ray::work() (pid=7)\n  File \"t.py\", line 1, in t\n " +
			"   x()\nMemoryError"), want: "exception",
	},
	"Arrow's size": {
		errorFile: raising("pyarrow.lib.ArrowMemoryError: realloc of size 1099511627776 failed"),
		want:      "exception 1099511627776",
	},
	"numpy's size with no decimals": {
		errorFile: raising("numpy._ArrayMemoryError: Unable to allocate 256. TiB for an array"),
		want:      "exception 281474976710656",
	},
	"a listed GPU error's size": {
		policy:    "exceptions=OutOfMemoryError",
		errorFile: raising("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 80 GiB"), want: "exception",
	},
	"a dead kernel": {
		policy: "sigkill=true", errorFile: raising("nbclient.exceptions.DeadKernelError: Kernel died"), want: "sigkill",
	},
	"a worker that crashed": {
		policy: "sigkill=true", errorFile: raising("concurrent.futures.process.BrokenProcessPool: ended by SIGSEGV"),
		want: "no sign",
	},
	"a message in the error": {
		policy: "messages=C error: out of memory", errorFile: raising("pandas.errors.ParserError: C error: out of memory"),
		want: "message",
	},
	"a message in another case": {policy: "messages=Killed", log: "killed\n", want: "no sign"},
	"R's message and size": {
		policy: "messages=cannot allocate vector", log: "Error: cannot allocate vector of size 7.5 Gb\n",
		want: "message 7500000000",
	},
	"the container's exit code": {policy: "exit-codes=1", log: "failed\n", want: "exit-code"},
	"the script's exit code":    {policy: "exit-codes=134", errorFile: shellTask(134, "", ""), want: "exit-code"},
	"the script's signal":       {policy: "exit-codes=134", errorFile: shellTask(-6, "", ""), want: "exit-code"},
	"a listed SIGKILL":          {policy: "exit-codes=137", errorFile: shellTask(137, "", ""), want: "sigkill"},
	"another exit code":         {policy: "exit-codes=134", errorFile: shellTask(1, "", ""), want: "no sign"},
	"a hint for a JVM": {
		log: "Terminating due to java.lang.OutOfMemoryError: Java heap space\n", want: "set " + jvm,
	},
	"a hint for Node": {
		log:  "FATAL ERROR: Allocation failed - JavaScript heap out of memory\n 1: 0xb7 node::Abort()\n",
		want: "set messages=heap out of memory",
	},
	"torchrun's closing error": {
		log: frames + "MemoryError\nE0101 failed (exitcode: 1)\n" + frames +
			"torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n=====\n", want: "exception",
	},
	"ranks that interleave": {
		log: prefixed("[rank0]: ", frames) + prefixed("[rank1]: ", frames) +
			"[rank0]: MemoryError\n[rank1]: RuntimeError: peer closed\n", want: "exception",
	},
	"mpirun's tags": {
		log: prefixed("[1,0]<stderr>:", frames+"MemoryError\n") + "mpirun detected an error\n", want: "exception",
	},
	"a time on each line": {
		log: prefixed("2030-01-01T00:00:01Z ", frames) + "2030-01-01T00:00:02Z MemoryError\n", want: "exception",
	},
	"a rank's error, then a bug": {
		log: prefixed("[rank0]: ", frames+"MemoryError\n") + frames + "KeyError: 1\n", want: "no sign",
	},
	"a group's second member": {
		log: group(frames+"KeyError: 1\n", frames+"MemoryError\n", "OSError: no\n"), want: "exception",
	},
	"a member with no frames": {log: group("MemoryError\n", frames+"KeyError: 1\n"), want: "exception"},
	"a group behind a rank": {
		log: prefixed("[rank3]: ", group(frames+"MemoryError\n", frames+"KeyError: 1\n")), want: "exception",
	},
	"a group of bugs": {log: group(frames + "ValueError: MemoryError\n"), want: "no sign"},
	"a launcher's 137": {
		policy: "sigkill=true", log: "srun: error: node1: task 0: Exited with exit code 137\n", want: "sigkill",
	},
	"a launcher's listed 137": {
		policy: "exit-codes=137", errorFile: raising("errors.ChildFailedError: \n  exitcode  : 137 (pid: 5)"),
		want: "sigkill",
	},
	"a launcher's 137 alone": {
		log: "mpirun noticed that process rank 0 exited on signal 9 (Killed).\n", want: "set sigkill=true",
	},
	"Go": {
		log:  "runtime: out of memory: cannot allocate 4194304-byte block (3 in use)\nfatal error: out of memory\n",
		want: "refusal 4194304",
	},
	"Go's stacks alone": {log: "runtime.goexit({})\n\truntime/asm_amd64.s:1771\n", want: "set exit-codes=2"},
	"Rust in ShellTask": {
		errorFile: shellTask(134, "", "memory allocation of 800 bytes failed"), want: "refusal 800",
	},
	".NET in ShellTask": {errorFile: shellTask(134, "", "Out of memory."), want: "refusal"},
	"a listed .NET exception": {
		policy: "exceptions=System.OutOfMemoryException",
		log:    "Unhandled exception. System.OutOfMemoryException: no\n   at P.Main()\n", want: "exception",
	},
	"a listed Julia exception": {
		policy: "exceptions=OutOfMemoryError", log: "ERROR: OutOfMemoryError()\nStacktrace:\n", want: "exception",
	},
	"JAX on the CPU": {
		errorFile: raising("jaxlib.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory allocating 900 bytes."),
		want:      "refusal 900",
	},
	"JAX on a GPU": {
		policy:    "exceptions=XlaRuntimeError",
		errorFile: raising("jaxlib.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 900 bytes."),
		want:      "does not cure",
	},
	"C++ on a GPU": {
		log:  "terminate called after throwing an instance of 'std::bad_alloc'\n  what():  std::bad_alloc: CUDA error\n",
		want: "a GPU's memory",
	},
	"a refusal that was handled": {
		log: "std::bad_alloc, so trying less\n" + frames + "KeyError: 1\n", want: "no sign",
	},
	"a refusal in the data": {errorFile: raising("ValueError: bad row: std::bad_alloc"), want: "no sign"},
	"a warning before a real OOM": {
		log: "pthread_create failed for thread 1\n" + frames + "MemoryError\n", want: "exception",
	},
	"threads under a listed code": {
		policy: "exit-codes=1", log: "runtime: failed to create new OS thread\n", want: "a limit on threads",
	},
	"a hosted job's traceback": {
		errorFile: raising("RuntimeError: Job failed with:\n" + frames + "MemoryError"), want: "no sign",
	},
	"a hosted job's exit code": {
		policy: "sigkill=true", errorFile: raising("sagemaker.UnexpectedStatusException: exit code 137"), want: "no sign",
	},
	"a server's words in ShellTask": {
		errorFile: shellTask(1, "", frames+"driver.ServerException: std::bad_alloc"), want: "no sign",
	},
	"a server's words in a JVM": {
		log: "Exception in thread \"main\" java.sql.SQLException: std::bad_alloc\n\tat A.a(A.java:1)\n", want: "no sign",
	},
	"the task's words for a child": {
		policy: "sigkill=true", errorFile: raising("RuntimeError: ffmpeg exited with code -9"), want: "sigkill",
	},
	"a shell's words for a child": {
		policy: "sigkill=true", log: "run.sh: line 3:    17 Killed                  sort big\n", want: "sigkill",
	},
	"a launcher that kills the rest": {
		policy: "sigkill=true", log: "rank 1 failed; sending signal SIGKILL to rank 0\n", want: "no sign",
	},
	"a count that is 137": {
		policy: "sigkill=true", log: "the query returned 137 rows, expected 140\n", want: "no sign",
	},
	"a hint for a dead worker": {
		errorFile: raising("distributed.scheduler.KilledWorker: all died"), want: "set sigkill=true",
	},
}

func failedWith(t testing.TB, errorFile, log string) Attempt {
	attempt := attemptWith(t, "status: {containerStatuses: [{name: main, state: {terminated: {exitCode: 0}}}]}")
	if errorFile != "" {
		attempt.Error = &core.ExecutionError{Message: errorFile}
	}
	if log != "" {
		attempt.Pod.Status.ContainerStatuses[0].State.Terminated = &v1.ContainerStateTerminated{ExitCode: 1, Message: log}
	}
	return attempt
}

func TestProgramsAndTheirWrappers(t *testing.T) {
	for name, c := range programs {
		attempt := failedWith(t, c.errorFile, c.log)
		diagnosis := Diagnose(attempt, policyOf(t, c.policy))
		if len(diagnosis.Kills) == 0 {
			assert.Contains(t, diagnosis.Reason, c.want, name)
			continue
		}
		assert.Equal(t, c.want, strings.TrimSuffix(fmt.Sprint(diagnosis.Kills[0].Evidence, " ",
			diagnosis.Kills[0].Allocation), " 0"), name)

		attempt.Pod.Status.Reason = "Terminated"
		assert.Empty(t, Diagnose(attempt, policyOf(t, c.policy)).Kills, "a disruption overrules %s", name)
	}
}

func TestThePythonPackagesErrorKeepsTheAllocation(t *testing.T) {
	attempt := failedWith(t,
		raising("flyte_oom._guard.OutOfMemory: MemoryError: Unable to allocate 1.00 PiB for an array"), "")
	attempt.Error.Code = OutOfMemoryCode
	assert.EqualValues(t, 1<<50, Diagnose(attempt, nil).Kills[0].Allocation)
}

func TestWhatARealNodeLeaves(t *testing.T) {
	const killed = "status: {containerStatuses: [{name: proxy, state: {terminated: {reason: OOMKilled, exitCode: 137}}}]}"
	attempt := attemptWith(t, "  resources: {limits: {memory: 9Gi}}\n"+killed)
	kill := Diagnose(attempt, nil).Kills[0]
	assert.Equal(t, sizing.WholePod+" 9Gi true", fmt.Sprint(kill.ID.Name, " ", kill.Size, " ", kill.Conclusive()))
	assert.False(t, Diagnose(attemptWith(t, killed), nil).Kills[0].Conclusive(), "with no limit at all, the node ran out")

	spare := attemptWith(t, "  resources: {limits: {memory: 9Gi}}\n"+killed)
	spare.Pod.Status.Phase = v1.PodRunning
	assert.False(t, Diagnose(spare, nil).Kills[0].Conclusive(), "a running pod may not need that sidecar")

	erased := attemptWith(t,
		"status: {initContainerStatuses: [{name: native, restartCount: 1, state: {terminated: {exitCode: 0}}}]}")
	assert.Contains(t, Diagnose(erased, nil).Reason, "container native does not prove an OOM; set sigkill=true")

	slip := attemptWith(t, "    - {name: tiny, resources: {limits: {memory: 512m}}}\n")
	assert.Contains(t, Diagnose(slip, nil).Reason,
		"container tiny has a memory limit of 512m, which is less than 1Mi; check the unit")
}

func FuzzPrograms(f *testing.F) {
	for _, c := range programs {
		f.Add(c.errorFile, c.log)
	}
	policy := policyOf(f, jvm+",messages=no room,exit-codes=134,sigkill=true")
	f.Fuzz(func(t *testing.T, errorFile, log string) {
		diagnosis := Diagnose(failedWith(t, errorFile, log), policy)
		assert.NotContains(t, diagnosis.Reason, "\x1b")
		for _, kill := range diagnosis.Kills {
			assert.NotContains(t, kill.Exception, "\x1b")
			assert.GreaterOrEqual(t, kill.Allocation, int64(0))
		}
	})
}
