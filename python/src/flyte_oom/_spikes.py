"""Catches the memory that this process held between two samples.

No sample can be taken while native code holds the interpreter's lock, which is just when large
arrays come and go. The kernel does record a process's highest resident size, but that includes
mapped files, so it is believed only as far as files cannot explain it.
"""

import mmap
import os
import re
from contextlib import suppress

from flyte_oom._processes import usage_of

# Mapped files that changed by less than this between two samples count as steady.
_STEADY_BYTES = 16 * 2**20
# A huge page is what one page table of 8-byte entries would map.
_HUGE_PAGE_BYTES = mmap.PAGESIZE * (mmap.PAGESIZE // 8)


class SpikeWatch:
    def __init__(self) -> None:
        self._allocated = _most_allocated()
        self._usage = usage_of(os.getpid())

    def check(self) -> int:
        """Return what the process held at a new high since the last check, or 0 if unknown."""
        allocated_before, before = self._allocated, self._usage
        self._allocated = _most_allocated()
        self._usage = after = usage_of(os.getpid())
        if after.highest <= before.highest or abs(after.files - before.files) > _STEADY_BYTES:
            return 0
        # A file may have been mapped and closed again meanwhile. That takes far fewer page
        # faults than allocating as much memory would.
        possible = before.held + _most_allocated() - allocated_before
        return min(after.highest - max(before.files, after.files), possible)


def _most_allocated() -> int:
    """Return a running count of bytes that rises at least as fast as this process allocates."""
    import resource  # Missing on Windows, where workflows may still be written.

    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    return faults * mmap.PAGESIZE + _huge_page_faults() * _HUGE_PAGE_BYTES


def _huge_page_faults() -> int:
    # The kernel counts these only for the whole machine.
    with suppress(FileNotFoundError, PermissionError), open("/proc/vmstat", "rb") as file:
        if count := re.search(rb"\nthp_fault_alloc (\d+)", file.read()):
            return int(count[1])
    return 0
