"""Finds the most memory that the task has held, not counting what the kernel can take back."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from flyte_oom._container import own_cgroup
from flyte_oom._processes import ProcessTree, first_process, usage_of
from flyte_oom._spikes import SpikeWatch

_SHORTEST_PAUSE_SECONDS = 0.025
# Samples come less often when they are dear, as they are for many large processes.
_SHARE_OF_ONE_CPU = 0.02


class PeakMeter:
    """Samples the task's memory in the background, from its creation until stop()."""

    def __init__(self) -> None:
        self._held_bytes = _choose_source()
        self._spikes = SpikeWatch()
        self._peak = self._held_bytes()
        # What the container holds beside this process, such as a launcher.
        self._beside = max(self._peak - usage_of(os.getpid()).held, 0)
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        with suppress(RuntimeError):  # With no thread to spare, the first and last samples serve.
            threading.Thread(target=self._run, name="flyte-oom-peak", daemon=True).start()

    def stop(self) -> int:
        """Return the peak in bytes."""
        self._stopped.set()
        self._sample()
        return self._peak

    def _run(self) -> None:
        pause = _SHORTEST_PAUSE_SECONDS
        while not self._stopped.wait(pause):
            before = time.thread_time()
            # The task may be out of file handles or memory for a moment.
            with suppress(OSError, MemoryError):
                self._sample()
            pause = max((time.thread_time() - before) / _SHARE_OF_ONE_CPU, _SHORTEST_PAUSE_SECONDS)

    def _sample(self) -> None:
        with self._lock:
            spike = self._beside + self._spikes.check()
            self._peak = max(self._peak, spike, self._held_bytes())


def _choose_source() -> Callable[[], int]:
    if cgroup := own_cgroup():
        with suppress(OSError):  # A sandbox may give a limit and no statistics.
            cgroup.held_bytes()
            return cgroup.held_bytes
    return ProcessTree(first_process()).held_bytes
