"""Reports the task's peak memory and mean CPU use, in the container's termination message."""

import atexit
import functools
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flyte_oom._cpu import CpuMeter
from flyte_oom._peak import PeakMeter

FILE_VARIABLE = "FLYTE_OOM_PEAK_FILE"

_MEANINGS = {"peak-bytes": "peak memory", "cpu-millicores": "CPU use"}

_log = logging.getLogger("flytekit.oom")


class PeakReport:
    """Lines that are written at exit, so that uploading the outputs is measured too.

    Attributes:
        wanted: Set this once the process is known to end well. After a crash, Kubernetes shows
            the end of the log, but only if the termination message is empty.
    """

    def __init__(self) -> None:
        self.wanted = False
        self._pid = os.getpid()

    def start(self, path: str) -> None:
        # Exit handlers run last to first, so the peak is written before CPU time is read.
        with _only_warning("cpu-millicores"):
            atexit.register(self._write, path, "cpu-millicores", CpuMeter().millicores)
        with _only_warning("peak-bytes"):
            atexit.register(self._write, path, "peak-bytes", PeakMeter().stop)

    def _write(self, path: str, key: str, measure: Callable[[], int | None]) -> None:
        # A forked child inherits exit handlers.
        if not self.wanted or os.getpid() != self._pid:
            return
        with _only_warning(key):
            if (number := measure()) is not None:
                _append_line(path, f"flyte-oom/{key}={number}")


@functools.cache
def peak_report() -> PeakReport:
    """Return this process's only report. The first call starts measuring, if the plugin asks."""
    report = PeakReport()
    if path := os.environ.get(FILE_VARIABLE):
        report.start(path)
    return report


@contextmanager
def _only_warning(key: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _log.warning("flyte-oom could not report this task's %s: %s", _MEANINGS[key], error)


def _append_line(path: str, line: str) -> None:
    with open(path, "ab+") as message:
        if message.tell() > 0:
            message.seek(-1, os.SEEK_END)
            if message.read(1) != b"\n":
                message.write(b"\n")
        message.write(f"{line}\n".encode())
