"""Tasks that start too small and are retried with more memory."""

from functools import partial

from flyte_oom import (
    OnOOM,
    RetryStrategy,
    current_attempt,
    dynamic,
    map_task,
    override,
    task,
    with_retry_strategy,
)
from flytekit import PythonFunctionTask, Resources, workflow

from ballast import MEBIBYTE, hold

SMALL = Resources(cpu="500m", mem="300Mi")
DOUBLE = RetryStrategy(on_oom=OnOOM(factor=2, limit="2Gi", retries=3))


class IndexTooLargeError(MemoryError):
    """What a library raises when it sees that its work will not fit."""


@task(requests=SMALL, limits=SMALL, retry_strategy=DOUBLE)
def load(mebibytes: int) -> int:
    """Is killed when the data and the interpreter together pass the limit."""
    return hold(mebibytes)


@task(requests=SMALL, limits=SMALL, retry_strategy=DOUBLE)
def index(mebibytes: int) -> int:
    """Raises until it has enough memory, then returns its limit in Mi."""
    limit = current_attempt().memory_limit
    if limit is None:  # A local run.
        return mebibytes
    if limit < mebibytes * MEBIBYTE:
        raise IndexTooLargeError(f"need {mebibytes}Mi, have {limit // MEBIBYTE}Mi")
    return limit // MEBIBYTE


@dynamic(requests=SMALL, limits=SMALL, retry_strategy=DOUBLE)
def load_each(sizes: list[int]) -> list[int]:
    """Its strategy covers this body; each load has its own."""
    return [load(mebibytes=size) for size in sizes]


@with_retry_strategy(DOUBLE)
@partial(PythonFunctionTask, None, task_type="in-house", requests=SMALL, limits=SMALL)
def query(mebibytes: int) -> int:
    """Stands in for the work of a plugin with a task type of its own, such as duckdb."""
    return hold(mebibytes)


@workflow
def custom(mebibytes: int = 300) -> int:
    """A task of any type grows, if Flyte runs it as a pod."""
    return query(mebibytes=mebibytes)


@workflow
def pipeline(load_mebibytes: int = 300, index_mebibytes: int = 500) -> tuple[int, int]:
    """Both tasks fail at 300Mi and succeed at 600Mi."""
    return load(mebibytes=load_mebibytes), index(mebibytes=index_mebibytes)


@workflow
def mapped(sizes: list[int] = [10, 300, 20]) -> list[int]:  # noqa: B006
    """Only the large element grows."""
    return map_task(load)(mebibytes=sizes)


@workflow
def overridden(mebibytes: int = 300) -> int:
    """This node goes from 300Mi to 900Mi, and keeps the task's limit and retries."""
    triple = RetryStrategy(on_oom=OnOOM(factor=3))
    return override(load, retry_strategy=triple)(mebibytes=mebibytes)


@workflow
def fan_out(sizes: list[int] = [10, 300]) -> list[int]:  # noqa: B006
    """The dynamic task's large child grows."""
    return load_each(sizes=sizes)
