"""What the plugin tells a running task."""

from dataclasses import dataclass

from flyte_oom import _container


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
    return Attempt(memory_limit=_container.memory_limit(), oom_count=_container.oom_count())
