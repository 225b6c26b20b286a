"""Finds the task's mean CPU use."""

import os
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from flyte_oom._container import own_cgroup
from flyte_oom._processes import descendants_cpu_seconds

# The mean of a shorter time says little about the task.
_SHORTEST_SECONDS = 1


class CpuMeter:
    """Measures CPU use from its creation on."""

    def __init__(self) -> None:
        self._cpu_seconds = _choose_source()
        self._used_before = self._cpu_seconds()
        self._started = monotonic()

    def millicores(self) -> int | None:
        """Return the mean so far, which is at least 1, or None if the time is too short."""
        seconds = monotonic() - self._started
        if seconds < _SHORTEST_SECONDS:
            return None
        return max(round(1000 * (self._cpu_seconds() - self._used_before) / seconds), 1)


def _choose_source() -> Callable[[], float]:
    if cgroup := own_cgroup():
        with suppress(OSError):  # v1 keeps CPU time in another controller.
            cgroup.cpu_seconds()
            return cgroup.cpu_seconds
    return _processes_cpu_seconds


def _processes_cpu_seconds() -> float:
    times = os.times()
    waited_for = times.children_user + times.children_system
    return times.user + times.system + waited_for + descendants_cpu_seconds()
