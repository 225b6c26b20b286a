import ast
import builtins
import re
import sys
from types import SimpleNamespace

import pytest
from flytekit.core.type_engine import TypeTransformerFailedError
from support import shared_examples

from flyte_oom._exceptions import find_out_of_memory

if sys.version_info < (3, 11):
    from exceptiongroup import ExceptionGroup  # pytest installs it there.

RAY_WRAPPER = "ray.exceptions.RayTaskError"
# What the libraries' classes derive from, which a traceback does not show.
BASES = {
    "cupy.cuda.memory.OutOfMemoryError": MemoryError,
    "numpy._core._exceptions._ArrayMemoryError": MemoryError,
    "pyarrow.lib.ArrowMemoryError": MemoryError,
    "torch.OutOfMemoryError": RuntimeError,
}


def named(name):
    module, _, bare = name.rpartition(".")
    if not module:
        return getattr(builtins, name)
    return type(bare, (BASES.get(name, Exception),), {"__module__": module})


def build(name, message):
    """Make an exception. Ray's wrapper is shaped as in Ray 2.54, from its message's last error."""
    if not name.startswith(RAY_WRAPPER):
        return named(name)(message)
    cause = build(*re.search(r"^([\w.]+): (.*)", message, re.MULTILINE | re.DOTALL).groups())
    kind = named(RAY_WRAPPER)
    if name != RAY_WRAPPER:
        kind = type(name.rpartition(".")[2], (kind, type(cause)), {"__module__": kind.__module__})
    error = kind(message)
    error.cause = cause
    return error


@pytest.mark.parametrize("case", shared_examples("exceptions.json"), ids=str)
def test_shared_exception_counts_as_it_does_in_the_plugin(case):
    error = build(case["name"], case["message"])
    assert bool(find_out_of_memory(error, case.get("listed", []))) is case["counts"]


BaseError = type("BaseError", (Exception,), {"__module__": "lib"})
# An elastic launcher has imported torch, so its class is among those of this name.
TorchError = named("torch.OutOfMemoryError")


class DerivedError(BaseError):
    pass


class TooBigError(MemoryError):
    pass


class UnprintableError(MemoryError):
    def __str__(self):
        raise AttributeError("size")


class ChildFailedError(Exception):
    """Shaped like the error of torch's elastic launcher."""

    def get_first_failure(self):
        return 0, SimpleNamespace(message={"message": self.args[0]})


def chain(error, cause=None, context=None):
    error.__cause__, error.__context__ = cause, context
    return error


def worker(text):
    return chain(RuntimeError(), context=ChildFailedError(text))


def group(*members):
    return ExceptionGroup("several", members)


SPILL = "Out of Memory Error: failed to offload data block of size 160.0 KiB"
TENSORFLOW = "tensorflow.errors.ResourceExhaustedError"
JAX = "jaxlib.xla_extension.XlaRuntimeError"
TENSOR = "OOM when allocating tensor with shape[128,768] on /job:localhost/replica:0/task:0/device:"

CASES = {
    "in a group": (group(KeyError(), MemoryError()), [], True),
    "in a nested group": (group(group(KeyError(), DerivedError())), ["lib.BaseError"], True),
    "cause in a group": (group(chain(KeyError(), MemoryError())), [], True),
    "group as a cause": (chain(KeyError(), group(MemoryError())), [], True),
    "group of others": (group(KeyError(), MemoryError("CUDA error")), [], False),
    "group with no cure": (group(build("duckdb.OutOfMemoryException", SPILL)), [], False),
    "beside one with no cure": (group(MemoryError(SPILL), MemoryError()), [], True),
    "TensorFlow on the CPU": (build(TENSORFLOW, TENSOR + "CPU:0"), [TENSORFLOW], True),
    "JAX on the CPU": (build(JAX, "RESOURCE_EXHAUSTED: Out of memory allocating 8"), [JAX], True),
    "MemoryError": (MemoryError(), [], True),
    "its subclass": (TooBigError(), [], True),
    "another error": (ValueError("MemoryError"), [], False),
    "subclass of a listed class": (DerivedError(), ["lib.BaseError"], True),
    "bare name": (DerivedError(), ["BaseError"], True),
    "same name in another module": (DerivedError(), ["other.BaseError"], False),
    "cause of a cause": (chain(KeyError(), chain(OSError(), MemoryError())), [], True),
    "handled earlier": (chain(KeyError(), context=MemoryError()), [], False),
    "type engine": (chain(TypeTransformerFailedError(), context=MemoryError()), [], True),
    "a __str__ that fails": (UnprintableError(), [], True),
    "elastic worker": (worker("TooBigError: 3Gi"), [], True),
    "elastic worker, listed": (worker("DerivedError: "), ["lib.BaseError"], True),
    "elastic worker, GPU": (worker("OutOfMemoryError: CUDA out of memory"), [], False),
    "elastic worker, other": (worker("KeyError: MemoryError"), [], False),
}


@pytest.mark.parametrize(("error", "names", "expected"), CASES.values(), ids=CASES)
def test_match(error, names, expected):
    assert bool(find_out_of_memory(error, names)) is expected


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("_duckdb.OutOfMemoryException", SPILL),
        ("_duckdb.OutOfMemoryException", "No room.\nThis limit was set by max_temp_directory_size"),
        ("RuntimeError", "can't start new thread"),
        ("py4j.Py4JJavaError", "Failed.\n: OutOfMemoryError: unable to create native thread"),
        ("RuntimeError", "unable to mmap 4096 bytes from file </torch_2>: Cannot allocate memory"),
        (TENSORFLOW, TENSOR + "GPU:0 by allocator GPU_0_bfc"),
        (JAX, "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 4770354232 bytes."),
    ],
)
def test_error_that_memory_cannot_cure_never_counts(name, message):
    bare = name.rpartition(".")[2]
    remote = build(RAY_WRAPPER, f"ray::work()\n{name}: {message}")
    for error in (build(name, message), remote, worker(f"{bare}: {message}")):
        assert not find_out_of_memory(error, [name, bare])


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("ray.exceptions.OutOfMemoryError", True),
        ("_duckdb.OutOfMemoryException", True),
        ("MemoryError", False),
        ("pyarrow.lib.ArrowMemoryError", False),
    ],
)
def test_gpu_in_a_message_matters_only_in_a_class_for_both_kinds_of_memory(name, counts):
    message = "1 worker(s) were killed due to the node running low on memory: {CPU: 1, GPU: 1}"
    remote = build(RAY_WRAPPER, f"ray::work()\n{name}: {message}")
    for error in (build(name, message), remote):
        assert bool(find_out_of_memory(error, [])) is counts


def test_cycle_of_causes_ends():
    error = ValueError()
    assert not find_out_of_memory(chain(error, error), [])


def test_the_parsers_own_limit_does_not_count():
    with pytest.raises(MemoryError) as caught:
        ast.parse("-" * 100_000 + "1")
    caught.value.args = ()  # As up to Python 3.11.
    assert find_out_of_memory(caught.value, []) is None
