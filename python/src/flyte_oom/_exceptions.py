"""Decides whether an exception means that the task ran out of memory."""

import re
from collections.abc import Collection, Iterator

from flytekit.core.type_engine import TypeTransformerFailedError

_GPU_PACKAGES = {"cudf", "cupy", "cupy_backends", "pycuda", "pyopencl", "rmm", "torch"}
# RAPIDS and Arrow raise the built-in classes for GPU memory too, so only the message tells.
_GPU_WORD = re.compile(
    r"\b(?:(?i:cuda|gpu|rmm|device memory)|HIP|(?:cuda|hip)[A-Z]\w+|cuMem\w+"
    r"|CU(?:DA|BLAS|DNN|FFT|SOLVER|SPARSE)_\w+)\b",
    re.ASCII,
)
# A folder that is called cuda says nothing about which memory ran out.
_PATH = re.compile(r"""(?:^|[\s'"(=:])/\S*""", re.ASCII)


def is_out_of_memory(error: BaseException, names: Collection[str]) -> bool:
    """Tell whether the error or a direct cause is a MemoryError or derives from a listed name."""
    return any(
        _matches(type(link), message_of(link), names) or _elastic_worker_matches(link, names)
        for link in _causes(error)
    )


def message_of(error: BaseException) -> str:
    """Return str(error), or nothing if the class's own __str__ fails."""
    try:
        return str(error)
    except Exception:
        return ""


def _causes(error: BaseException) -> Iterator[BaseException]:
    seen = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        yield link
        # flytekit's type engine often wraps an error without "from".
        wrapped = link.__context__ if isinstance(link, TypeTransformerFailedError) else None
        link = link.__cause__ or wrapped


def _matches(kind: type, message: str, names: Collection[str]) -> bool:
    lineage = kind.__mro__
    if _is_about_a_gpu(kind, message):
        # More host memory does not help a full GPU. Such an error counts only if it is listed,
        # and not through a built-in base class such as RuntimeError.
        lineage = tuple(base for base in lineage if base is kind or base.__module__ != "builtins")
    elif MemoryError in lineage:
        return True
    return any(_is_called(base, name) for base in lineage for name in names)


def _is_about_a_gpu(kind: type, message: str) -> bool:
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    first_line = message.partition("\n")[0]
    return bool(packages & _GPU_PACKAGES or _GPU_WORD.search(_PATH.sub(" ", first_line)))


def _is_called(kind: type, name: str) -> bool:
    """Match a whole class name, with none, some or all of the modules before it."""
    return name == kind.__name__ or f".{kind.__module__}.{kind.__qualname__}".endswith(f".{name}")


def _elastic_worker_matches(error: BaseException, names: Collection[str]) -> bool:
    # An Elastic task runs in worker processes. All that comes back from one is the text
    # "Name: message" in torch's ChildFailedError, which flytekit replaces without "from".
    first_failure = getattr(error.__context__, "get_first_failure", None)
    report = first_failure()[1].message if first_failure else None
    if not isinstance(report, dict):
        return False
    name, _, message = str(report.get("message")).partition(": ")
    kinds = [kind for kind in _descendants(Exception) if kind.__name__ == name]
    return name in names or (bool(kinds) and all(_matches(k, message, names) for k in kinds))


def _descendants(kind: type) -> Iterator[type]:
    child: type
    for child in type.__subclasses__(kind):
        yield child
        yield from _descendants(child)
