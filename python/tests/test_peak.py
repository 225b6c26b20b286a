"""Measures tasks that run through the real pyflyte-execute, with no cgroup of their own."""

import os
import re
import sys
import tarfile
import time

import flytekit
import jobs
import plain_jobs
import pytest
from support import MEBIBYTE, ROOT, SOURCE_PATH, run, run_pod

from flyte_oom import _spikes
from flyte_oom._processes import Usage

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="peaks are read from /proc")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A PYTHONPATH with the entry point that installing the package registers."""
    project = (ROOT / "python/pyproject.toml").read_text()
    name, module = re.search(r'entry-points."flytekit.plugins"]\n(\S+) = "(.+)"', project).groups()
    site = tmp_path_factory.mktemp("site")
    (info := site / "flyte_oom-0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: flyte-oom\nVersion: 0\n")
    (info / "entry_points.txt").write_text(f"[flytekit.plugins]\n{name} = {module}\n")
    return f"{site}{os.pathsep}{SOURCE_PATH}"


def report(task, folder, inputs, prefix=(), **variables):
    """Require that one peak and at most one CPU line were added, and return their match."""
    message = folder / "termination-log"
    message.write_text("from the task")
    pod = run_pod(task, folder, inputs, prefix, FLYTE_OOM_PEAK_FILE=str(message), **variables)
    lines = r"flyte-oom/peak-bytes=(?P<peak>\d+)\n(flyte-oom/cpu-millicores=(?P<cpu>[1-9]\d*)\n)?"
    match = re.fullmatch(f"from the task\n{lines}", message.read_text())
    assert match, pod.log
    return match


def peak(*args, **variables):
    """Return the peak in Mi."""
    return int(report(*args, **variables)["peak"]) / MEBIBYTE


def fast_launcher(folder):
    code = folder / "code.tar.gz"
    tarfile.open(code, "w:gz").close()
    (folder / "app").mkdir()
    command = ["pyflyte-fast-execute", "--additional-distribution", str(code)]
    return [*command, "--dest-dir", "app", "--"]


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    return peak(jobs.size, tmp_path_factory.mktemp("idle"), {})


def test_peak_sums_live_children(tmp_path, idle):
    assert 180 < peak(jobs.spawn, tmp_path, {"children": 2, "mebibytes": 100}) - idle < 240


def test_peak_covers_writing_outputs(tmp_path, idle):
    assert 180 < peak(jobs.write, tmp_path, {"mebibytes": 200}) - idle < 240


def test_worker_whose_outputs_are_ignored_reports_its_peak(tmp_path):
    assert peak(jobs.fail, tmp_path, {"kind": "ignore"}) > 0


@pytest.mark.parametrize(
    ("kind", "mebibytes"),
    [("spike", 200), ("forks", 200), ("orphan", 200), ("mapped_file", 0), ("shared_mapping", 60)],
)
def test_plain_task_reports_what_it_holds(tmp_path, installed, idle, kind, mebibytes):
    measured = peak(plain_jobs.work, tmp_path, {"kind": kind}, PYTHONPATH=installed)
    assert measured - idle == pytest.approx(mebibytes, abs=30)


@pytest.mark.parametrize("kind", ["busy", "busy_child", "busy_live_child"])
def test_busy_task_reports_its_cpu(tmp_path, installed, kind):
    started = time.monotonic()
    cpu = int(report(plain_jobs.work, tmp_path, {"kind": kind}, PYTHONPATH=installed)["cpu"])
    # The task uses a fixed CPU time, however long a loaded machine takes to give it.
    assert 1000 * plain_jobs.BUSY_SECONDS / (time.monotonic() - started) < cpu < 1500


def test_sleeping_task_reports_little_cpu(tmp_path, installed):
    cpu = int(report(plain_jobs.work, tmp_path, {"kind": "asleep"}, PYTHONPATH=installed)["cpu"])
    assert cpu < 400


def test_plain_map_element_reports(tmp_path, installed, idle):
    index = {"BATCH_JOB_ARRAY_INDEX_VAR_NAME": "INDEX", "INDEX": "1"}
    mapped, inputs = flytekit.map_task(plain_jobs.work), {"kind": ["idle", "spike"]}
    assert peak(mapped, tmp_path, inputs, PYTHONPATH=installed, **index) - idle > 180


def test_one_line_covers_the_launcher_and_a_task_with_a_policy(tmp_path, installed, idle):
    measured = peak(jobs.size, tmp_path, {}, fast_launcher(tmp_path), PYTHONPATH=installed)
    assert 1.5 * idle < measured < 2.5 * idle


def test_child_that_imports_flytekit_adds_no_line(tmp_path, installed, idle):
    inputs = {"kind": "child_with_flytekit"}
    assert peak(plain_jobs.work, tmp_path, inputs, PYTHONPATH=installed) > idle


@pytest.mark.parametrize(("kind", "status"), [("exit", 3), ("error", 1)])
def test_failed_container_leaves_its_message_to_the_log(tmp_path, installed, kind, status):
    message = tmp_path / "termination-log"
    variables = {"FLYTE_OOM_PEAK_FILE": str(message), "FLYTE_FAIL_ON_ERROR": "true"}
    inputs = {"kind": kind}
    run_pod(plain_jobs.work, tmp_path, inputs, status=status, PYTHONPATH=installed, **variables)
    assert not message.exists()


def test_package_is_not_imported_unless_the_plugin_asks(tmp_path, installed):
    assert run_pod(plain_jobs.imports_ours, tmp_path, {}, PYTHONPATH=installed).result == 0


def test_package_can_be_imported_before_flytekit(tmp_path, installed):
    message = tmp_path / "termination-log"
    script = "import sys, flyte_oom; print('_flyte_oom_hook' in sys.modules)"
    variables = {"PYTHONPATH": installed, "FLYTE_OOM_PEAK_FILE": str(message)}
    assert run([sys.executable, "-c", script], tmp_path, **variables) == "True"
    assert not message.exists()


def test_package_that_cannot_be_imported_fails_no_task(tmp_path, installed):
    (tmp_path / "flyte_oom.py").write_text("raise ImportError('needs a newer flytekit')")
    variables = {
        "PYTHONPATH": f"{tmp_path}{os.pathsep}{installed}",
        "FLYTE_OOM_PEAK_FILE": str(tmp_path / "termination-log"),
    }
    pod = run_pod(plain_jobs.work, tmp_path, {"kind": "idle"}, **variables)
    assert pod.result == 1
    assert "needs a newer flytekit" in pod.log


@pytest.mark.parametrize(("faults", "expected"), [(500, 360), (20, 80)], ids=["array", "file"])
def test_high_between_samples_counts_as_far_as_page_faults_allow(monkeypatch, faults, expected):
    def state(allocated, highest):
        usage = Usage(60 * MEBIBYTE, 0, 30 * MEBIBYTE, highest * MEBIBYTE)
        monkeypatch.setattr(_spikes, "usage_of", lambda pid: usage)
        monkeypatch.setattr(_spikes, "_most_allocated", lambda: allocated * MEBIBYTE)

    state(allocated=0, highest=90)
    watch = _spikes.SpikeWatch()
    state(allocated=faults, highest=390)
    assert [watch.check(), watch.check()] == [expected * MEBIBYTE, 0]
