"""Measures peak resident memory, and reports it through the termination message."""

import atexit
import logging
import os
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

FILE_VARIABLE = "FLYTE_OOM_PEAK_FILE"

_SAMPLE_SECONDS = 0.1
_log = logging.getLogger("flytekit.oom")


class PeakReporter:
    """Samples the task's processes until exit, so that writing the outputs is counted too."""

    def __init__(self) -> None:
        self.succeeded = False
        self._pid = os.getpid()
        self._sampled = 0
        self._stopped = threading.Event()

    def start(self) -> None:
        """Begin measuring, if the plugin asked for a peak."""
        path = os.environ.get(FILE_VARIABLE)
        if not path:
            return
        atexit.register(self._report, path)
        with suppress(RuntimeError):  # With no thread, the kernel's own peaks still serve.
            threading.Thread(target=self._sample, name="flyte-oom-peak", daemon=True).start()

    def _sample(self) -> None:
        with suppress(OSError, MemoryError):
            while not self._stopped.wait(_SAMPLE_SECONDS):
                self._sampled = max(self._sampled, _tree_bytes(self._pid))

    def _report(self, path: str) -> None:
        self._stopped.set()
        # A forked child inherits exit handlers.
        if not self.succeeded or os.getpid() != self._pid:
            return
        try:
            peak = max(self._sampled, _high_water_bytes()) + _launcher_bytes()
            _append_line(path, f"flyte-oom/peak-bytes={peak}")
        except Exception as error:
            _log.warning("flyte-oom could not report this task's peak memory: %s", error)


def _tree_bytes(root: int) -> int:
    children = defaultdict(list)
    pages = {}
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with suppress(OSError, IndexError):  # The process has ended.
            # The fields after the command, which may itself hold spaces and brackets.
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            children[int(fields[1])].append(pid)
            pages[pid] = int(fields[21])
    total, waiting = 0, [root]
    while waiting:
        pid = waiting.pop()
        total += pages.get(pid, 0)
        waiting += children.pop(pid, [])
    return total * os.sysconf("SC_PAGE_SIZE")


def _high_water_bytes() -> int:
    """Return the peak that the kernel recorded, which catches spikes between samples."""
    import resource  # Missing on Windows, where workflows may still be written.

    own = _status_bytes(os.getpid(), "VmHWM")
    child = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    # A child inherits its parent's recorded peak, so only a clearly higher one is its own.
    if child > own * 1.1:
        return child + _status_bytes(os.getpid(), "VmRSS")
    return own


def _launcher_bytes() -> int:
    """Return the size of the second interpreter that fast registration keeps in the container."""
    with suppress(OSError):
        parent = os.getppid()
        command = Path(f"/proc/{parent}/cmdline").read_bytes().split(b"\0")
        if any(word.endswith(b"pyflyte-fast-execute") for word in command[:2]):
            return _status_bytes(parent, "VmRSS")
    return 0


def _status_bytes(pid: int, field: str) -> int:
    status = Path(f"/proc/{pid}/status").read_text(errors="replace")
    return int(status.partition(f"\n{field}:")[2].split()[0]) * 1024


def _append_line(path: str, line: str) -> None:
    with open(path, "ab+") as message:
        if message.tell() > 0:
            message.seek(-1, os.SEEK_END)
            if message.read(1) != b"\n":
                message.write(b"\n")
        message.write(f"{line}\n".encode())
