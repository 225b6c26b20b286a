"""What the plugin tells a running task."""

from dataclasses import dataclass

from flyte_oom import _container


@dataclass(frozen=True)
class Attempt:
    """The running attempt of a task.

    Attributes:
        memory_limit: The container's limit in bytes when current_attempt() was called; None with
            no limit, or in a local run.
        oom_count: How many earlier attempts ran out of memory.
    """

    memory_limit: int | None
    oom_count: int


def current_attempt() -> Attempt:
    """Return the running task's memory limit and out-of-memory count.

    Under OnOOM(resize=True) the limit can rise while the task runs. Call this again to see that.
    """
    return Attempt(memory_limit=_container.memory_limit(), oom_count=_container.oom_count())
