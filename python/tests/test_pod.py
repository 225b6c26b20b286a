"""Runs tasks through the real pyflyte-execute."""

import re
import sys
import tarfile

import jobs
import pytest
from flyteidl.core.errors_pb2 import ContainerError
from flyteidl.core.execution_pb2 import ExecutionError
from support import MEBIBYTE, run_pod

from flyte_oom import map_task

OOM = "USER:OutOfMemory"
NO_PLUGIN = "plugin is not installed"

linux = pytest.mark.skipif(sys.platform != "linux", reason="peaks are read from /proc")


@pytest.mark.parametrize(
    ("task", "kind", "code", "retry"),
    [
        (jobs.fail, "listed", OOM, ContainerError.NON_RECOVERABLE),
        (jobs.fail, "recoverable", OOM, ContainerError.RECOVERABLE),
        (jobs.fail, "other", "USER:RuntimeError", ContainerError.NON_RECOVERABLE),
        (jobs.fail, "gpu", "USER:RuntimeError", ContainerError.NON_RECOVERABLE),
        (jobs.fail_async, "listed", OOM, ContainerError.NON_RECOVERABLE),
    ],
    ids=["subclass", "cause, and still recoverable", "other error", "GPU", "existing async task"],
)
def test_error_file(tmp_path, task, kind, code, retry):
    message = tmp_path / "termination-log"
    error = run_pod(task, tmp_path, {"kind": kind}, FLYTE_OOM_PEAK_FILE=str(message)).error
    assert (error.code, error.kind, error.origin) == (code, retry, ExecutionError.USER)
    assert "in _raise" in error.message
    assert not message.exists()


@pytest.mark.parametrize("kind", ["huge", "wrapped"])
def test_error_keeps_the_size_of_the_failed_allocation(tmp_path, kind):
    error = run_pod(jobs.fail, tmp_path, {"kind": kind}).error
    trace, summary = error.message.split("\nMessage:\n")
    assert error.code == OOM
    assert "MemoryError: Unable to allocate 8.53 PiB" in trace
    assert "MemoryError: Unable to allocate 8.53 PiB" in summary


def test_map_element_matches_the_maps_exceptions(tmp_path):
    mapped = map_task(jobs.fail_plain, retry_strategy=jobs.STRATEGY)
    index = {"BATCH_JOB_ARRAY_INDEX_VAR_NAME": "INDEX", "INDEX": "1"}
    assert run_pod(mapped, tmp_path, {"kind": ["other", "listed"]}, **index).error.code == OOM


def test_memory_error_while_writing_outputs_counts(tmp_path):
    error = run_pod(jobs.write, tmp_path, {"mebibytes": -1}).error
    assert (error.code, error.origin) == (OOM, ExecutionError.USER)


def test_task_learns_its_size(tmp_path):
    pod = run_pod(jobs.size, tmp_path, {}, FLYTE_OOM_COUNT="2", FLYTE_OOM_MEMORY_LIMIT="1000")
    assert pod.result == 1002
    assert NO_PLUGIN not in pod.log


def test_missing_plugin_and_unwritable_peak_only_warn(tmp_path):
    pod = run_pod(jobs.size, tmp_path, {}, FLYTE_OOM_PEAK_FILE=str(tmp_path / "no/such/file"))
    assert pod.result == 0
    assert NO_PLUGIN in pod.log
    assert "could not report" in pod.log


def test_dynamic_names_the_children_with_no_policy(tmp_path):
    pod = run_pod(jobs.parent, tmp_path, {"kind": "other"}, FLYTE_OOM_COUNT="0")
    assert (pod.outputs / "futures.pb").exists()
    assert re.search(r"have none: \S*jobs\.fail_plain\.", pod.log)


def peak(task, folder, inputs, prefix=()):
    message = folder / "termination-log"
    message.write_text("from the task")
    pod = run_pod(task, folder, inputs, prefix, FLYTE_OOM_PEAK_FILE=str(message))
    match = re.fullmatch(r"from the task\nflyte-oom/peak-bytes=(\d+)\n", message.read_text())
    assert match, pod.log
    return int(match[1]) / MEBIBYTE


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    return peak(jobs.size, tmp_path_factory.mktemp("idle"), {})


@linux
def test_peak_sums_live_children(tmp_path, idle):
    assert 180 < peak(jobs.spawn, tmp_path, {"children": 2, "mebibytes": 100}) - idle < 300


@linux
def test_peak_covers_writing_outputs(tmp_path, idle):
    assert 180 < peak(jobs.write, tmp_path, {"mebibytes": 200}) - idle < 260


@linux
def test_peak_covers_the_launcher_of_fast_registration(tmp_path, idle):
    code = tmp_path / "code.tar.gz"
    tarfile.open(code, "w:gz").close()
    (tmp_path / "app").mkdir()
    launcher = ["pyflyte-fast-execute", "--additional-distribution", str(code)]
    assert peak(jobs.size, tmp_path, {}, [*launcher, "--dest-dir", "app", "--"]) > 1.5 * idle


@linux
def test_worker_whose_outputs_are_ignored_reports_its_peak(tmp_path):
    assert peak(jobs.fail, tmp_path, {"kind": "ignore"}) > 0
