"""Runs tasks through the real pyflyte-execute."""

import re

import jobs
import pytest
from flyteidl.core.errors_pb2 import ContainerError
from flyteidl.core.execution_pb2 import ExecutionError
from support import run_pod

from flyte_oom import map_task

OOM = "USER:OutOfMemory"
NO_PLUGIN = "plugin is not installed"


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
    error = run_pod(task, tmp_path, {"kind": kind}).error
    assert (error.code, error.kind, error.origin) == (code, retry, ExecutionError.USER)
    assert "in _raise" in error.message


@pytest.mark.parametrize("kind", ["huge", "wrapped", "group"])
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
