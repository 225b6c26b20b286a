"""Tasks that know nothing of flyte_oom, for test_peak.py."""

import mmap
import os
import subprocess
import sys
import tempfile
import time

from flytekit import task

SIZE = 200 << 20
HOLD = f"import time; ballast = b'x' * {SIZE}; time.sleep(2)"
BUSY_SECONDS = 2
BURN = (
    f"import time\nend = time.process_time() + {BUSY_SECONDS}\nwhile time.process_time() < end: 0"
)


@task
def imports_ours() -> int:
    return int("flyte_oom" in sys.modules)


@task
def work(kind: str) -> int:
    globals()[f"_{kind}"]()
    return 1


def _idle():
    pass


def _spike():
    # Never lets go of the interpreter's lock, so no sample sees it.
    sys.setswitchinterval(60)
    len(b"x" * SIZE)
    sys.setswitchinterval(0.005)


def _forks():
    ballast = b"x" * SIZE
    children = []
    for _ in range(8):
        if (pid := os.fork()) == 0:
            time.sleep(1.5)
            os._exit(0)
        children.append(pid)
    for pid in children:
        os.waitpid(pid, 0)
    return ballast


def _mapped_file():
    with tempfile.TemporaryFile(dir=".") as file:
        file.truncate(SIZE)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            sum(mapped[offset] for offset in range(0, SIZE, mmap.PAGESIZE))
            time.sleep(0.5)


def _shared_mapping():
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        file.truncate(SIZE // 4)
        script = (
            f"import mmap, time; f = open({file.name!r}, 'r+b'); m = mmap.mmap(f.fileno(), 0);"
            "sum(m[::4096]); time.sleep(1.5)"
        )
        for child in [subprocess.Popen([sys.executable, "-S", "-c", script]) for _ in range(3)]:
            child.wait()


def _orphan():
    subprocess.run(["sh", "-c", '(sleep 0.7; "$0" -c "$1") & sleep 0.5', sys.executable, HOLD])
    time.sleep(2.5)


def _child_with_flytekit():
    subprocess.run([sys.executable, "-c", "import flytekit"], check=True)


def _asleep():
    time.sleep(4)


def _busy():
    exec(BURN)


def _busy_child():
    subprocess.run([sys.executable, "-c", BURN], check=True)


def _busy_live_child():
    # It stays until this process ends and closes its input.
    script = f"{BURN}\nprint(flush=True)\nimport sys; sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    child = subprocess.Popen([sys.executable, "-c", script], **pipes)
    os.dup(child.stdin.fileno())
    child.stdout.readline()


def _error():
    raise ValueError("no")


def _exit():
    sys.exit(3)
