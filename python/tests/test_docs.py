"""Every Python block in the repository's Markdown files runs as a module of its own."""

import importlib
import os
import re
import sys
import textwrap
from pathlib import Path
from unittest.mock import create_autospec

import cluster_jobs
import flytekit.remote
import pytest
from flytekit.core.workflow import PythonFunctionWorkflow

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^ *```py(?:thon)?\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def pages():
    for folder, children, files in os.walk(ROOT):
        children[:] = sorted(name for name in children if name[0] != "." and name != "dist")
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(".md"))


def blocks():
    for page in pages():
        text = page.read_text(encoding="utf-8")
        for block in BLOCK.finditer(text):
            line = text.count("\n", 0, block.start()) + 1
            yield pytest.param(textwrap.dedent(block[1]), id=f"{page.relative_to(ROOT)}:{line}")


BLOCKS = list(blocks())


@pytest.fixture(autouse=True)
def _no_cluster(monkeypatch):
    """Mock flyteadmin's client, and stand in for the Ray plugin unless it is installed."""
    monkeypatch.setattr(
        flytekit.remote, "FlyteRemote", create_autospec(flytekit.remote.FlyteRemote)
    )
    try:
        importlib.import_module("flytekitplugins.ray")
    except ImportError:
        monkeypatch.setitem(sys.modules, "flytekitplugins.ray", cluster_jobs)


def test_the_docs_have_blocks():
    assert BLOCKS


@pytest.mark.parametrize("source", BLOCKS)
def test_a_block_runs(source, tmp_path, monkeypatch):
    # flytekit needs a task's module to be an importable file.
    path = tmp_path / f"{tmp_path.name}.py"
    path.write_text(source, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module(path.stem)

    # A workflow's body runs only when it is compiled.
    for entity in vars(module).values():
        if isinstance(entity, PythonFunctionWorkflow):
            entity.compile()
