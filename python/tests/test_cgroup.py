"""Reads cgroups from files that the tests write."""

import os
import sys
import time
from types import SimpleNamespace

import pytest
from cgroups import LAYOUTS, FakeCgroup
from support import MEBIBYTE

from flyte_oom import _cgroup, _cpu, _report, current_attempt
from flyte_oom._container import own_cgroup
from flyte_oom._peak import PeakMeter

LIMIT = 8192 * MEBIBYTE

linux = pytest.mark.skipif(sys.platform != "linux", reason="peaks are read from /proc")


@pytest.fixture
def container(tmp_path, monkeypatch):
    def make(layout="v2", limit=LIMIT):
        fake = FakeCgroup(tmp_path, layout)
        fake.set_limit(limit)
        monkeypatch.setattr(_cgroup, "PROC", fake.proc)
        monkeypatch.setenv("FLYTE_OOM_MEMORY_LIMIT", str(LIMIT))
        return fake

    return make


@pytest.mark.parametrize("layout", LAYOUTS)
def test_cgroup_with_the_plugins_limit_is_the_containers(container, layout):
    fake = container(layout)
    assert own_cgroup().folder == fake.folder


def test_limit_may_be_rounded_to_pages(container, monkeypatch):
    fake = container(limit=999_997_440)
    monkeypatch.setenv("FLYTE_OOM_MEMORY_LIMIT", "1000000000")
    assert own_cgroup().folder == fake.folder


@pytest.mark.parametrize(
    ("layout", "limit"),
    [("v2", "max"), ("v1", 2**63 - 4096), ("v2", 2 * LIMIT), ("v1", LIMIT // 2)],
)
def test_cgroup_with_another_limit_is_the_hosts(container, layout, limit):
    container(layout, limit)
    assert own_cgroup() is None


def test_no_cgroup_is_trusted_without_the_plugins_limit(container, monkeypatch):
    container()
    monkeypatch.delenv("FLYTE_OOM_MEMORY_LIMIT")
    assert own_cgroup() is None


@pytest.mark.parametrize("name", ["cgroup", "mountinfo"])
@pytest.mark.parametrize("content", [None, "", "nonsense\n"])
def test_unreadable_proc_means_no_cgroup(container, name, content):
    path = container().proc / name
    path.unlink()
    if content is not None:
        path.write_text(content)
    assert own_cgroup() is None


def test_v2_counts_shared_and_kernel_memory_and_no_cache(container):
    container().set_stat(
        anon=20,
        file=650,
        shmem=150,
        active_anon=100,
        inactive_anon=70,
        active_file=200,
        inactive_file=300,
        unevictable=4,
        pagetables=2,
        slab_unreclaimable=1,
        slab_reclaimable=40,
    )
    assert own_cgroup().held_bytes() == 177 * MEBIBYTE


def test_v1_counts_shared_memory_and_no_cache(container):
    container("v1").set_stat(
        active_anon=1,
        total_rss=20,
        total_cache=650,
        total_active_anon=100,
        total_inactive_anon=70,
        total_active_file=200,
        total_unevictable=4,
    )
    assert own_cgroup().held_bytes() == 174 * MEBIBYTE


@pytest.fixture
def resizable(monkeypatch):
    monkeypatch.setenv("FLYTE_OOM_RESIZE", "true")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")


@pytest.mark.usefixtures("resizable")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_memory_limit_follows_a_resize(container, layout):
    fake = container(layout)
    assert current_attempt().memory_limit == LIMIT
    fake.set_limit(2 * LIMIT)
    assert current_attempt().memory_limit == 2 * LIMIT
    assert own_cgroup().folder == fake.folder


@pytest.mark.usefixtures("resizable")
@pytest.mark.parametrize("missing", ["FLYTE_OOM_RESIZE", "KUBERNETES_SERVICE_HOST"])
def test_higher_limit_is_no_resize_without_the_key_or_a_kubelet(container, monkeypatch, missing):
    container(limit=2 * LIMIT)
    monkeypatch.delenv(missing)
    assert current_attempt().memory_limit == LIMIT


@pytest.mark.usefixtures("resizable")
@pytest.mark.parametrize("limit", ["max", "", LIMIT // 2, LIMIT - 1])
def test_limit_that_no_resize_explains_leaves_the_variable(container, limit):
    container(limit=limit)
    assert current_attempt().memory_limit == LIMIT


@linux
def test_peak_is_the_cgroups_highest_sample(container):
    fake = container()
    fake.set_stat(active_anon=100)
    meter = PeakMeter()
    fake.set_stat(active_anon=5000, active_file=3000)
    time.sleep(0.5)
    fake.set_stat(active_anon=100)
    assert meter.stop() == 5000 * MEBIBYTE


@linux
@pytest.mark.parametrize(
    ("limit", "stat"),
    [(2 * LIMIT, {"active_anon": 5000}), (LIMIT, {"rss": 5000})],
    ids=["the host's cgroup", "no statistics"],
)
def test_peak_falls_back_to_the_processes(container, limit, stat):
    container(limit=limit).set_stat(**stat)
    assert 20 * MEBIBYTE < PeakMeter().stop() < 1000 * MEBIBYTE


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Start a report, and return a function that ends it some seconds later and gives its lines."""

    def start():
        handlers, message = [], tmp_path / "termination-log"
        exits = SimpleNamespace(register=lambda *call: handlers.append(call))
        monkeypatch.setattr(_report, "atexit", exits)
        monkeypatch.setattr(_cpu, "monotonic", lambda: 100)
        started = _report.PeakReport()
        started.start(str(message))
        started.wanted = True

        def end(seconds):
            monkeypatch.setattr(_cpu, "monotonic", lambda: 100 + seconds)
            for handler, *arguments in reversed(handlers):
                handler(*arguments)
            return message.read_text().splitlines()

        return end

    return start


PEAK_LINE = f"flyte-oom/peak-bytes={5000 * MEBIBYTE}"


@linux
@pytest.mark.parametrize(
    ("used", "seconds", "millicores"),
    [(25, 10, [2500]), (2, 3, [667]), (0, 10, [1]), (0.5, 1, [500]), (0.5, 0.99, [])],
    ids=["several cores", "rounded", "idle", "one second", "too short"],
)
def test_cpu_is_the_cgroups_mean_since_the_start(container, report, used, seconds, millicores):
    fake = container()
    fake.set_stat(active_anon=0)
    fake.set_cpu(40)
    end = report()
    fake.set_stat(active_anon=5000)
    fake.set_cpu(40 + used)
    assert end(seconds) == [PEAK_LINE, *(f"flyte-oom/cpu-millicores={n}" for n in millicores)]


@linux
@pytest.mark.parametrize(
    ("layout", "limit", "stat"),
    [("v2", 2 * LIMIT, "usage_usec 5"), ("v2", LIMIT, "nr_periods 5"), ("v1", LIMIT, None)],
    ids=["the host's cgroup", "no usage", "v1"],
)
def test_cpu_falls_back_to_the_processes(container, report, monkeypatch, layout, limit, stat):
    fake = container(layout, limit)
    if stat:
        (fake.folder / "cpu.stat").write_text(stat)
    monkeypatch.setattr(_cpu, "descendants_cpu_seconds", lambda: 0)
    monkeypatch.setattr(os, "times", lambda: os.times_result((1, 1, 1, 1, 0)))
    end = report()
    monkeypatch.setattr(os, "times", lambda: os.times_result((2, 3, 5, 9, 0)))
    assert end(10)[1:] == ["flyte-oom/cpu-millicores=1500"]


@linux
@pytest.mark.parametrize(
    ("first", "last"),
    [
        ("usage_usec many", "usage_usec 5"),
        ("usage_usec 5", "usage_usec many"),
        ("usage_usec 5", ""),
    ],
    ids=["at the start", "at the end", "emptied"],
)
def test_failure_to_measure_cpu_keeps_the_peak(container, report, first, last):
    fake = container()
    fake.set_stat(active_anon=0)
    (fake.folder / "cpu.stat").write_text(first)
    end = report()
    fake.set_stat(active_anon=5000)
    (fake.folder / "cpu.stat").write_text(last)
    assert end(10) == [PEAK_LINE]
