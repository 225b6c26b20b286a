package diagnose

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/flyteorg/flyte/flyteidl/gen/pb-go/flyteidl/core"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	frames   = "Traceback (most recent call last):\n  File \"t.py\", line 1, in t\n    MemoryError\n"
	cause    = "\n\nThe above exception was the direct cause of the following exception:\n\n"
	handling = "\n\nDuring handling of the above exception, another exception occurred:\n\n"
)

// errorFile lays a traceback out as flytekit does.
func errorFile(trace, summary string) string {
	indent := strings.NewReplacer("\n", "\n    ")
	return "Trace:\n\n    " + indent.Replace(trace) + "\n\nMessage:\n\n    " + indent.Replace(summary)
}

var errorFiles = map[string]struct{ text, want string }{
	"a cause of a cause": {
		text: errorFile(frames+"MemoryError"+cause+frames+"A: a"+cause+frames+"B: b", "B: b"), want: "MemoryError",
	},
	"a cause of a handled error": {
		text: errorFile(frames+"MemoryError"+cause+frames+"A: a"+handling+frames+"B: b", "B: b"), want: "",
	},
	"a cause that was never raised": {
		text: errorFile("MemoryError: no"+cause+frames+"B: b", "B: b"), want: "MemoryError",
	},
	"a name in the source line": {text: errorFile(frames+"ValueError: no", "ValueError: no"), want: ""},
	"a name on a line of the message": {
		text: errorFile(frames+"ValueError: one of\nMemoryError", "ValueError: one of\nMemoryError"), want: "",
	},
	"a traceback in the message": {
		text: errorFile(frames+"ValueError: child said\n"+frames+"MemoryError", "ValueError: child said"), want: "",
	},
	"a chain in the message": {
		text: errorFile(frames+"ValueError: child said\n"+frames+"A"+handling+frames+"MemoryError", "ValueError: child said"),
		want: "",
	},
	"a longer name": {
		text: errorFile(frames+"app.NotAMemoryError: no", "NotAMemoryError: no"), want: "",
	},
	"PyCUDA's class": {
		text: errorFile(frames+"pycuda._driver.MemoryError: out of memory", "MemoryError: out of memory"), want: "",
	},
	"RAPIDS": {
		text: errorFile(frames+"MemoryError: std::bad_alloc: out_of_memory: CUDA error at: rmm",
			"MemoryError: std::bad_alloc: out_of_memory: CUDA error at: rmm"), want: "",
	},
	"CuPy": {
		text: errorFile(frames+"cupy.cuda.memory.OutOfMemoryError: Out of memory", "OutOfMemoryError: Out of memory"),
		want: "",
	},
	"a listed name in a module": {
		text: errorFile(frames+"app.t.<locals>.TooBig: no", "TooBig: no"), want: "app.t.<locals>.TooBig",
	},
	"CRLF": {
		text: strings.ReplaceAll(errorFile(frames+"MemoryError", "MemoryError: "), "\n", "\r\n"), want: "MemoryError",
	},
	"an older flytekit": {
		text: "Traceback (most recent call last):\n\n      File \"t.py\", line 1, in t\n        x()\n\nMessage:\n\n    " +
			"MemoryError: \n\nUser error.", want: "MemoryError",
	},
	"a trace that lost its middle": {text: errorFile("Traceback (most rec ... ", "MemoryError: "), want: "MemoryError"},
	"no layout":                    {text: "MemoryError: cannot allocate", want: "MemoryError"},
}

var logs = map[string]struct{ text, want string }{
	"Python": {text: "loading\n" + frames + "MemoryError\n", want: "MemoryError"},
	"Python, cut short": {
		text: "ne 3, in f\n    g()\n  File \"t.py\", line 9, in g\n    x()\nMemoryError\nbye\n", want: "MemoryError",
	},
	"an earlier, separate one": {text: frames + "MemoryError\nretrying\n" + frames + "KeyError: 1\n", want: ""},
	"a JVM cause": {
		text: "Exception in thread \"main\" java.lang.RuntimeException: x\n\tat A.a(A.java:1)\nCaused by: " +
			"java.lang.OutOfMemoryError: heap\n\tat B.b(B.java:1)\n\t... 3 more\n", want: "java.lang.OutOfMemoryError",
	},
	"a logged JVM exception": {
		text: "ERROR failed\njava.lang.OutOfMemoryError: heap\n\tat B.b(B.java:1)\n\tat A.a(A.java:1)\n",
		want: "java.lang.OutOfMemoryError",
	},
	"a mention in a JVM message": {
		text: "Exception in thread \"main\" java.io.IOException: not java.lang.OutOfMemoryError\n\tat A.a(A.java:1)\n",
		want: "",
	},
	"C++": {
		text: "terminate called after throwing an instance of 'std::bad_alloc'\n  what():  std::bad_alloc\n",
		want: "std::bad_alloc",
	},
	"a mention": {text: "hint: catch MemoryError\n", want: ""},
}

var listed = []string{"TooBig", "java.lang.OutOfMemoryError", "std::bad_alloc"}

func matchedName(causes []raised, listed []string) string {
	cause, _ := matchException(unwrapped(causes), listed)
	return plain(cause.name)
}

func TestExceptionsMatchByWholeName(t *testing.T) {
	for name, c := range errorFiles {
		assert.Equal(t, c.want, matchedName(causesInErrorFile(c.text), listed), name)
	}
	for name, c := range logs {
		assert.Equal(t, c.want, matchedName(causesInLog(c.text), listed), name)
	}
}

func TestKilledChildren(t *testing.T) {
	for exception, want := range map[string]bool{
		"subprocess.CalledProcessError: Command 'x' returned non-zero exit status 137.":                  true,
		"joblib.TerminatedWorkerError: A worker was terminated.\n\nThe exit codes are {SIGKILL(-9)}":     true,
		"RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed.":                           true,
		"subprocess.CalledProcessError: Command 'x' died with <Signals.SIGTERM: 15>.":                    false,
		"subprocess.CalledProcessError: Command '['kill', '-SIGKILL']' returned non-zero exit status 1.": false,
	} {
		assert.Equal(t, want, summary(Diagnose(failedWith(t, "", frames+exception+"\n"),
			policyOf(t, "sigkill=true"))) == "main:sigkill", exception)
	}
}

func TestThePythonPackagesCodeAlwaysMatches(t *testing.T) {
	attempt := attemptWith(t, "")
	attempt.Error = &core.ExecutionError{Code: "USER:OutOfMemory", Message: "anything"}
	assert.Equal(t, "main:exception", summary(Diagnose(attempt, nil)))
}

func FuzzTraceback(f *testing.F) {
	for _, c := range errorFiles {
		f.Add(c.text)
	}
	for _, c := range logs {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, found := range [][]raised{causesInErrorFile(text), causesInLog(text)} {
			name := matchedName(found, listed)
			require.True(t, utf8.ValidString(name))
			require.NotContains(t, name, "\x1b")
			for _, exception := range found {
				require.Contains(t, text, exception.name)
			}
		}
	})
}

// BenchmarkTraceback shows linear time: the bytes per second do not fall with the size.
func BenchmarkTraceback(b *testing.B) {
	policy := policyOf(b, "sigkill=true,messages=no room|heap out of memory,exit-codes=134")
	for shape, unit := range map[string]string{
		"chain": frames + "A: a" + cause, "message": "a line of a long message\n", "line": "x",
		"ranks":   "[rank0]:   File \"t.py\", line 1, in t\n[rank1]: A: out of memory\n",
		"wrapper": "\x1b[0m\tat A.a(A.java:1)\nE   Traceback (most recent call last)\n",
	} {
		for _, megabytes := range []int{1, 10} {
			attempt := attemptWith(b, "")
			body := errorFile(frames+"A: a\n"+strings.Repeat(unit, megabytes<<20/len(unit)), "A: a")
			if shape == "wrapper" {
				body = raising("A: a\n" + strings.Repeat(unit, megabytes<<19/len(unit)))
			}
			attempt.Error = &core.ExecutionError{Message: body}
			b.Run(fmt.Sprintf("%s/%dMB", shape, megabytes), func(b *testing.B) {
				b.SetBytes(int64(len(body)))
				for b.Loop() {
					Diagnose(attempt, policy)
				}
			})
		}
	}
}
