"""Writes the files that a container would see of its cgroup."""

from support import MEBIBYTE

# For each layout: /proc/self/cgroup, the cgroup that is mounted, and ours below that mount.
LAYOUTS = {
    "v2": ("0::/", "/", "."),
    "v2, privileged": ("0::/kubepods/pod1/c1", "/", "kubepods/pod1/c1"),
    "v1": ("5:cpu,cpuacct:/other\n4:memory:/kubepods/pod1/c1", "/kubepods/pod1/c1", "."),
    "v1 beside v2": ("4:memory:/kubepods/c1:x\n0::/", "/", "kubepods/c1:x"),
}


class FakeCgroup:
    def __init__(self, folder, layout="v2"):
        membership, root, below = LAYOUTS[layout]
        self.v1 = layout.startswith("v1")
        self.proc, mount = folder / "proc", folder / "memory"
        self.folder = mount / below
        self.folder.mkdir(parents=True)
        self.proc.mkdir()
        mounts = [
            "20 1 0:20 / / rw shared:1 - overlay overlay rw,lowerdir=/memory",
            f"21 20 0:21 / {folder}/cpu ro - cgroup cgroup rw,cpu,cpuacct",
            f"22 20 0:22 / {folder / 'unified' if self.v1 else mount} ro - cgroup2 cgroup rw",
        ]
        if self.v1:
            mounts.append(f"23 20 0:23 {root} {mount} ro master:9 - cgroup cgroup rw,memory")
        (self.proc / "cgroup").write_text(membership + "\n")
        (self.proc / "mountinfo").write_text("\n".join(mounts) + "\n")

    def set_limit(self, limit):
        name = "memory.limit_in_bytes" if self.v1 else "memory.max"
        (self.folder / name).write_text(f"{limit}\n")

    def set_cpu(self, seconds):
        (self.folder / "cpu.stat").write_text(f"usage_usec {round(seconds * 1e6)}\nuser_usec 7\n")

    def set_stat(self, **mebibytes):
        lines = (f"{field} {size * MEBIBYTE}\n" for field, size in mebibytes.items())
        # Replaced at once, since a sampler may be reading it.
        (self.folder / "next").write_text("".join(lines))
        (self.folder / "next").replace(self.folder / "memory.stat")
