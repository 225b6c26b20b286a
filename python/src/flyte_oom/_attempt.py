"""What the plugin tells a running task."""

import os
from dataclasses import dataclass

COUNT_VARIABLE = "FLYTE_OOM_COUNT"
LIMIT_VARIABLE = "FLYTE_OOM_MEMORY_LIMIT"


@dataclass(frozen=True)
class Attempt:
    """The running attempt of a task.

    Attributes:
        memory_limit: The container's limit in bytes; None with no limit, or in a local run.
        oom_count: How many earlier attempts ran out of memory.
    """

    memory_limit: int | None
    oom_count: int


def current_attempt() -> Attempt:
    """Return the running task's memory limit and out-of-memory count."""
    return Attempt(memory_limit=_number(LIMIT_VARIABLE), oom_count=_number(COUNT_VARIABLE) or 0)


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None
