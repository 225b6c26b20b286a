"""Tasks that test_pod.py runs through pyflyte-execute."""

import subprocess
import sys
from typing import Annotated

import flytekit
from flytekit.core.base_task import IgnoreOutputs
from flytekit.core.type_engine import TypeTransformer
from flytekit.exceptions.user import FlyteRecoverableException

from flyte_oom import OnOOM, RetryStrategy, current_attempt, dynamic, task, with_retry_strategy

if sys.version_info < (3, 11):
    from exceptiongroup import ExceptionGroup  # pytest installs it there.


class CacheError(Exception):
    pass


class CacheFullError(CacheError):
    pass


STRATEGY = RetryStrategy(retries=2, on_oom=OnOOM(exceptions=[CacheError]))


def _raise(kind: str):
    if kind == "recoverable":
        raise FlyteRecoverableException("again") from MemoryError()
    if kind == "huge":
        raise MemoryError("Unable to allocate 8.53 PiB")
    if kind == "wrapped":
        raise RuntimeError("cannot load") from MemoryError("Unable to allocate 8.53 PiB")
    if kind == "group":
        raise ExceptionGroup("two", [KeyError(), MemoryError("Unable to allocate 8.53 PiB")])
    if kind == "gpu":
        raise MemoryError("std::bad_alloc: out_of_memory: CUDA error")
    raise {"listed": CacheFullError, "other": ValueError, "ignore": IgnoreOutputs}[kind]("no room")


@task(retry_strategy=STRATEGY)
def fail(kind: str) -> int:
    return _raise(kind)


@with_retry_strategy(STRATEGY)
@flytekit.task
async def fail_async(kind: str) -> int:
    return _raise(kind)


@flytekit.task
def fail_plain(kind: str) -> int:
    return _raise(kind)


@dynamic(retry_strategy=STRATEGY)
def parent(kind: str) -> int:
    fail(kind=kind)
    return fail_plain(kind=kind)


@task(retry_strategy=STRATEGY)
def size() -> int:
    return (current_attempt().memory_limit or 0) + current_attempt().oom_count


@task(retry_strategy=STRATEGY)
def spawn(children: int, mebibytes: int) -> int:
    script = f"import time; ballast = b'x' * ({mebibytes} << 20); time.sleep(1)"
    running = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(children)]
    return sum(child.wait() for child in running)


class Hungry(TypeTransformer[int]):
    """Needs as many mebibytes to write a number as the number says."""

    def get_literal_type(self, t):
        return flytekit.LiteralType(simple=flytekit.models.types.SimpleType.INTEGER)

    def to_literal(self, ctx, python_val, python_type, expected):
        if python_val < 0:
            raise MemoryError("cannot write")
        primitive = flytekit.models.literals.Primitive(integer=len(b"x" * (python_val << 20)))
        return flytekit.Literal(scalar=flytekit.Scalar(primitive=primitive))

    def to_python_value(self, ctx, lv, expected_python_type):
        return lv.scalar.primitive.integer


@task(retry_strategy=STRATEGY)
def write(mebibytes: int) -> Annotated[int, Hungry("hungry", int)]:
    return mebibytes
