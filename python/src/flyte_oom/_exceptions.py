"""Decides whether an exception means that the task ran out of memory."""

import ast
import re
import traceback
from collections.abc import Collection, Iterator

from flytekit.core.type_engine import TypeTransformerFailedError

# DuckDB and Ray size themselves from the container, and raise before the kernel would kill them.
_DEFAULT_NAMES = ("builtins.MemoryError", "duckdb.OutOfMemoryException", "ray.OutOfMemoryError")
_GPU_PACKAGES = {"cudf", "cupy", "cupy_backends", "pycuda", "pyopencl", "rmm", "torch"}
_ALSO_FOR_THE_HOST = {
    "ArrowMemoryError",
    "JaxRuntimeError",
    "ResourceExhaustedError",
    "XGBoostError",
    "XlaRuntimeError",
}
# RAPIDS and Arrow raise the built-in classes for GPU memory too, so only the message tells.
_GPU_WORD = re.compile(
    r"\b(?:(?i:cuda|gpu|rmm|device memory)|HIP|(?:cuda|hip)[A-Z]\w+|GPU_\d\w*|cuMem\w+"
    r"|CU(?:DA|BLAS|DNN|FFT|SOLVER|SPARSE)_\w+)\b",
    re.ASCII,
)
_SHORTAGE = re.compile(r"(?i)out.of.memory|alloc|exhausted|\bOOM\b|(enough|insufficient).*memory")
# A folder that is called cuda says nothing about which memory ran out.
_PATH = re.compile(r"""(?:^|[\s'"(=:])/\S*""", re.ASCII)
# More memory cures none of these, even in a class that is listed.
_NO_CURE = re.compile(
    r"max_temp_directory_size|failed to offload"  # DuckDB's spill disk is full.
    r"|Failed to change memory limit"
    r"|can't start new thread|unable to create (?:new )?native thread|pthread_create failed"
    r"|unable to mmap \d+ bytes|max_map_count|OutOfMemoryError: Map failed"
    r"|failed to create new OS thread|[Pp]arser stack overflow|write\+execute memory"
    # JAX has one class for an accelerator's memory and the host's.
    r"|RESOURCE_EXHAUSTED: Out of memory while trying to allocate"
)


def find_out_of_memory(error: BaseException, names: Collection[str]) -> BaseException | None:
    """Return the error, or the first of its causes or group members, that is out of memory."""
    for link in _causes(error):
        # Ray's wrapper also derives from the class of what it wraps, but has another message.
        kind = _ray_wrapper(link) or type(link)
        message, worker = message_of(link), _elastic_worker_error(link)
        if _NO_CURE.search(message) or _NO_CURE.search(worker) or _is_from_the_parser(link):
            continue
        if _matches(kind, message, names) or (worker and _text_matches(worker, names)):
            return link
    return None


def message_of(error: BaseException) -> str:
    """Return str(error), or nothing if the class's own __str__ fails."""
    try:
        return str(error)
    except Exception:
        return ""


def _is_from_the_parser(error: BaseException) -> bool:
    """Up to Python 3.11, only the last frame shows that the parser's fixed stack is full."""
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    return bool(codes) and codes[-1] is ast.parse.__code__


def _causes(error: BaseException) -> Iterator[BaseException]:
    seen = set()
    waiting: list[object] = [error]
    while waiting:
        link = waiting.pop()
        if not isinstance(link, BaseException) or id(link) in seen:
            continue
        seen.add(id(link))
        yield link
        # flytekit's type engine often wraps an error without "from".
        wrapped = link.__context__ if isinstance(link, TypeTransformerFailedError) else None
        waiting.append(link.__cause__ or wrapped)
        if _ray_wrapper(link):
            waiting.append(getattr(link, "cause", None))
        # By name, since Python 3.10 has the class only as a backport.
        if any(kind.__name__ == "BaseExceptionGroup" for kind in type(link).__mro__):
            waiting.extend(reversed(getattr(link, "exceptions", ())))


def _ray_wrapper(error: BaseException) -> type | None:
    """Return Ray's class for an error from a remote task, if this error is one."""
    return next((k for k in type(error).__mro__ if _is_called(k, "ray.RayTaskError")), None)


def _matches(kind: type, message: str, names: Collection[str]) -> bool:
    lineage = kind.__mro__
    if _is_about_a_gpu(kind, message):
        # More host memory does not help a full GPU. Such an error does not count through a
        # class that is raised for both kinds of memory, such as MemoryError or RuntimeError.
        lineage = tuple(
            base
            for base in lineage
            if base not in (MemoryError, RuntimeError, Exception, BaseException)
            and base.__name__ not in _ALSO_FOR_THE_HOST
        )
    return any(_is_called(base, name) for base in lineage for name in (*_DEFAULT_NAMES, *names))


def _is_about_a_gpu(kind: type, message: str) -> bool:
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    return bool(packages & _GPU_PACKAGES) or _names_a_gpu(message)


def _names_a_gpu(message: str) -> bool:
    """Tell whether the first line names a GPU, or a later one says that a GPU is full."""
    first, *later = message.split("\n")
    lines = [first, *filter(_SHORTAGE.search, later)]
    # TensorFlow names the device in what looks like a path.
    return any("device:GPU" in line or _GPU_WORD.search(_PATH.sub(" ", line)) for line in lines)


def _is_called(kind: type, name: str) -> bool:
    """Tell whether a user who writes this name means this class."""
    if f".{kind.__module__}.{kind.__qualname__}".endswith(f".{name}") or name == kind.__name__:
        return True
    # A library often defines a class in an inner or a native module, and exports it from the
    # top: users write duckdb.OutOfMemoryException for _duckdb.OutOfMemoryException.
    modules, _, last = name.rpartition(".")
    return last == kind.__name__ and _package(modules) == _package(kind.__module__)


def _package(module: str) -> str:
    return module.partition(".")[0].lstrip("_")


def _elastic_worker_error(error: BaseException) -> str:
    # An Elastic task runs in worker processes. All that comes back from one is the text
    # "Name: message" in torch's ChildFailedError, which flytekit replaces without "from".
    first_failure = getattr(error.__context__, "get_first_failure", None)
    report = first_failure()[1].message if first_failure else None
    return str(report.get("message")) if isinstance(report, dict) else ""


def _text_matches(text: str, names: Collection[str]) -> bool:
    name, _, message = text.partition(": ")
    kinds = [kind for kind in _descendants(Exception) if kind.__name__ == name]
    listed = name in names and not (name in _ALSO_FOR_THE_HOST and _names_a_gpu(message))
    return listed or (bool(kinds) and all(_matches(k, message, names) for k in kinds))


def _descendants(kind: type) -> Iterator[type]:
    child: type
    for child in type.__subclasses__(kind):
        yield child
        yield from _descendants(child)
