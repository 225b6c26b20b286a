"""Reads the memory and CPU time of processes from /proc, for a task with no cgroup of its own."""

import os
import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

_SIZE = re.compile(rb"^(\w+):\s+(\d+) kB$", re.MULTILINE)
# In /proc/PID/stat, counted from after the command, which may itself hold spaces and brackets.
_PARENT_FIELD, _STACK_FIELD = 1, 25
# User and system time in clock ticks: the process's own, then that of children it has waited for.
_CPU_FIELDS = (11, 12, 13, 14)


class Usage(NamedTuple):
    """The resident memory of one process, in bytes. Shared pages count in full."""

    held: int  # Anonymous and shared memory, which the kernel cannot take back.
    shared: int  # The part of that which is in /dev/shm or a shared mapping.
    files: int  # Mapped files, which the kernel can take back.
    highest: int  # The most that held and files together have ever been.


def usage_of(pid: int) -> Usage:
    sizes = _sizes(pid, "status")
    files = sizes.get(b"RssFile", 0)
    held = sizes.get(b"VmRSS", 0) - files
    return Usage(held, sizes.get(b"RssShmem", 0), files, sizes.get(b"VmHWM", 0))


def first_process() -> int:
    """Return this process, or the one that started it under flytekit's fast registration."""
    parent = os.getppid()
    with suppress(OSError):
        command = _read(parent, "cmdline").split(b"\0")
        if any(word.endswith(b"pyflyte-fast-execute") for word in command[:2]):
            return parent
    return os.getpid()


def descendants_cpu_seconds() -> float:
    """Return the CPU time of this process's live descendants, and of those they waited for."""
    descendants = ProcessTree(os.getpid()).members() - {os.getpid()}
    ticks = sum(_stat(pid, field) for pid in descendants for field in _CPU_FIELDS)
    return ticks / os.sysconf("SC_CLK_TCK")


class ProcessTree:
    """A process and its descendants. One that was seen stays a member if its parent ends."""

    def __init__(self, root: int) -> None:
        self._members = {root}
        self._known: set[int] = set()
        self._find_members()

    def members(self) -> set[int]:
        return set(self._members)

    def held_bytes(self) -> int:
        """Return the memory that the members hold, counting each shared page once."""
        # A child shares its parent's whole address space until it has started its program, and
        # would count it again. So a new process counts from the next sample on.
        earlier = self.members()
        self._find_members()
        members = earlier & self._members
        usages = {pid: _usage_if_running(pid) for pid in members}
        stacks = {pid: _stat(pid, _STACK_FIELD) for pid in members}
        # Shares are dear to read, so read them only where pages may be shared. A fork can be
        # told by its stack, which is at the same address as its parent's.
        copies = Counter(stacks.values())
        sharing = {pid for pid in members if copies[stacks[pid]] > 1 or usages[pid].shared}
        shares = {pid: _share(pid) if pid in sharing else usages[pid].held for pid in members}
        # Look again: a process that ended meanwhile has left its pages to those read after it.
        return sum(min(share, _usage_if_running(pid).held) for pid, share in shares.items())

    def _find_members(self) -> None:
        running = {int(name) for name in os.listdir("/proc") if name.isdecimal()}
        parents = {pid: _stat(pid, _PARENT_FIELD) for pid in running - self._known - self._members}
        self._known = running
        self._members &= running
        while children := {pid for pid in parents if parents[pid] in self._members} - self._members:
            self._members |= children


def _stat(pid: int, field: int) -> int:
    with suppress(OSError, IndexError):  # The process has ended.
        return int(_read(pid, "stat").rpartition(b")")[2].split()[field])
    return 0


def _usage_if_running(pid: int) -> Usage:
    with suppress(OSError):
        return usage_of(pid)
    return Usage(0, 0, 0, 0)


def _share(pid: int) -> int:
    """Return what a process holds, with each page divided among the processes that share it."""
    try:
        sizes = _sizes(pid, "smaps_rollup")
    except OSError:  # A sandbox may lack this file.
        return _usage_if_running(pid).held
    # An old kernel does not give the files' part.
    return sizes.get(b"Pss", 0) - sizes.get(b"Pss_File", 0)


def _sizes(pid: int, name: str) -> dict[bytes, int]:
    return {field: int(kibibytes) * 1024 for field, kibibytes in _SIZE.findall(_read(pid, name))}


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.readall()
