"""Reports the task's peak memory to the plugin, through the container's termination message."""

import atexit
import functools
import logging
import os

from flyte_oom._peak import PeakMeter

FILE_VARIABLE = "FLYTE_OOM_PEAK_FILE"

_log = logging.getLogger("flytekit.oom")


class PeakReport:
    """One line that is written at exit, so that uploading the outputs is measured too.

    Attributes:
        wanted: Set this once the process is known to end well. After a crash, Kubernetes shows
            the end of the log, but only if the termination message is empty.
    """

    def __init__(self) -> None:
        self.wanted = False
        self._pid = os.getpid()

    def start(self, path: str) -> None:
        try:
            meter = PeakMeter()
        except Exception as error:
            _warn(error)
        else:
            atexit.register(self._write, meter, path)

    def _write(self, meter: PeakMeter, path: str) -> None:
        # A forked child inherits exit handlers.
        if not self.wanted or os.getpid() != self._pid:
            return
        try:
            _append_line(path, f"flyte-oom/peak-bytes={meter.stop()}")
        except Exception as error:
            _warn(error)


@functools.cache
def peak_report() -> PeakReport:
    """Return this process's only report. The first call starts measuring, if the plugin asks."""
    report = PeakReport()
    if path := os.environ.get(FILE_VARIABLE):
        report.start(path)
    return report


def _warn(error: Exception) -> None:
    _log.warning("flyte-oom could not report this task's peak memory: %s", error)


def _append_line(path: str, line: str) -> None:
    with open(path, "ab+") as message:
        if message.tell() > 0:
            message.seek(-1, os.SEEK_END)
            if message.read(1) != b"\n":
                message.write(b"\n")
        message.write(f"{line}\n".encode())
