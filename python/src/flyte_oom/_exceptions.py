"""Decides whether an exception means that the task ran out of memory."""

import re
from collections.abc import Collection, Iterator

from flytekit.core.type_engine import TypeTransformerFailedError

_GPU_PACKAGES = {"cudf", "cupy", "cupy_backends", "pycuda", "pyopencl", "rmm", "torch"}
# RMM, under cuDF and cuML, raises a plain MemoryError.
_GPU_MESSAGE = re.compile(r"\b(?:CUDA|HIP) (?:error|out of memory)|\bcudaError|\bRMM failure")


def is_out_of_memory(error: BaseException, names: Collection[str]) -> bool:
    """Tell whether the error or a direct cause is a MemoryError or derives from a listed name."""
    return any(
        _matches(type(link), _message(link), names) or _elastic_worker_matches(link, names)
        for link in _causes(error)
    )


def _causes(error: BaseException) -> Iterator[BaseException]:
    seen = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        yield link
        # flytekit's type engine often wraps an error without "from".
        wrapped = link.__context__ if isinstance(link, TypeTransformerFailedError) else None
        link = link.__cause__ or wrapped


def _message(error: BaseException) -> str:
    # Not str(error): a user's __str__ may fail.
    return " ".join(argument for argument in error.args if isinstance(argument, str))


def _matches(kind: type, message: str, names: Collection[str]) -> bool:
    lineage = kind.__mro__
    packages = {base.__module__.partition(".")[0] for base in lineage}
    if packages & _GPU_PACKAGES or _GPU_MESSAGE.search(message):
        # More host memory does not help a full GPU, so only its own class opts it in.
        lineage = tuple(base for base in lineage if base.__module__ != "builtins")
    return any(
        base is MemoryError
        or base.__name__ in names
        or f"{base.__module__}.{base.__qualname__}" in names
        for base in lineage
    )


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
