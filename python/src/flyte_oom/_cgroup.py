"""Reads the memory cgroup that this process is in, under cgroup v1 or v2."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

PROC = Path("/proc/self")

# The kernel's lists of pages that it cannot drop. Files in /dev/shm and in memory-backed volumes
# are on the first two; the page cache is on none.
_PAGES = ("active_anon", "inactive_anon", "unevictable")
# What the kernel itself holds for the cgroup. Only v2 tells this apart from its caches.
_KERNEL = ("kernel_stack", "pagetables", "percpu", "slab_unreclaimable", "sock", "vmalloc")
# v1 writes "no limit" as a number just below 2**63.
_UNLIMITED = 2**62


@dataclass(frozen=True)
class Cgroup:
    folder: Path
    version: int

    def limit(self) -> int | None:
        """Return the memory limit in bytes, or None if there is none or it cannot be read."""
        name = "memory.max" if self.version == 2 else "memory.limit_in_bytes"
        with suppress(OSError, ValueError):  # v2 writes "no limit" as "max".
            limit = int((self.folder / name).read_bytes())
            return limit if limit < _UNLIMITED else None
        return None

    def held_bytes(self) -> int:
        """Return the memory in use that the kernel cannot take back, or raise an OSError."""
        fields = (*_PAGES, *_KERNEL) if self.version == 2 else [f"total_{f}" for f in _PAGES]
        stat = self._stat("memory.stat", required=fields[0])
        return sum(int(stat.get(field, 0)) for field in fields)

    def cpu_seconds(self) -> float:
        """Return the CPU time used so far, or raise an OSError."""
        return int(self._stat("cpu.stat", required="usage_usec")["usage_usec"]) / 1e6

    def _stat(self, name: str, required: str) -> dict[str, str]:
        path = self.folder / name
        words = path.read_bytes().decode().split()
        stat = dict(zip(words[::2], words[1::2], strict=False))
        if required not in stat:
            raise OSError(f"{path} has no {required}")
        return stat


def find_cgroup() -> Cgroup | None:
    """Return this process's memory cgroup, which it may share with a whole machine."""
    with suppress(OSError, ValueError):  # Not Linux, or a sandbox with a /proc of its own design.
        version, path = _membership()
        for root, mount_point in _mounts(version):
            # A container sees only its own part of the tree, mounted as if it were the top.
            if path.is_relative_to(root):
                return Cgroup(Path(mount_point, path.relative_to(root)), version)
    return None


def _membership() -> tuple[int, PurePosixPath]:
    paths = {}
    for line in _lines("cgroup"):
        _, controllers, path = line.split(":", 2)
        paths.update(dict.fromkeys(controllers.split(","), path))
    # A machine can have both versions. Memory is then in v1 if it is named there.
    version, controller = (1, "memory") if "memory" in paths else (2, "")
    return version, PurePosixPath(paths.get(controller, ""))


def _mounts(version: int) -> Iterator[tuple[str, str]]:
    """Yield each mount of the memory controller: which cgroup is mounted, and where."""
    for line in _lines("mountinfo"):
        mount, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split(" ")
        is_v1 = kind == "cgroup" and "memory" in options.split(",")
        if is_v1 if version == 1 else kind == "cgroup2":
            root, mount_point = mount.split(" ")[3:5]
            yield root, mount_point


def _lines(name: str) -> list[str]:
    return (PROC / name).read_text(errors="replace").splitlines()
