"""Serialises entities and runs them as Flyte would."""

import json
import os
import subprocess
import sys
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path

from flyteidl.core import errors_pb2, literals_pb2
from flytekit import FlyteContextManager
from flytekit.configuration import Image, ImageConfig, SerializationSettings
from flytekit.core.type_engine import TypeEngine
from flytekit.tools.translator import get_serializable

import flyte_oom

ROOT = Path(__file__).resolve().parents[2]
ANNOTATION = "flyte-oom/policy"
MEBIBYTE = 2**20

_FOLDERS = [Path(flyte_oom.__file__).parents[1], Path(__file__).parent, ROOT / "examples"]
SOURCE_PATH = os.pathsep.join(map(str, _FOLDERS))

_IMAGE = Image(name="default", fqn="example", tag="1")
_SETTINGS = SerializationSettings(
    project="p", domain="d", version="v", image_config=ImageConfig(_IMAGE, [_IMAGE])
)


def shared_examples(name):
    """Load examples that the plugin's Go tests pass too."""
    return json.loads((ROOT / "idl/testdata" / name).read_text(encoding="utf-8"))


def template(entity):
    return get_serializable(OrderedDict(), _SETTINGS, entity).to_flyte_idl().template


def policy(entity):
    return template(entity).metadata.metadata.annotations.get(ANNOTATION)


def run(command, cwd, status=0, **variables):
    environment = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": SOURCE_PATH,
        **variables,
    }
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == status, done.stdout + done.stderr
    # flytekit wraps its log lines.
    return " ".join((done.stdout + done.stderr).split())


@dataclass
class Pod:
    log: str
    outputs: Path

    @property
    def error(self):
        return errors_pb2.ErrorDocument.FromString((self.outputs / "error.pb").read_bytes()).error

    @property
    def result(self):
        assert not (self.outputs / "error.pb").exists(), self.error.message
        outputs = literals_pb2.LiteralMap.FromString((self.outputs / "outputs.pb").read_bytes())
        return outputs.literals["o0"].scalar.primitive.integer


def run_pod(task, folder, inputs, prefix=(), status=0, **variables):
    """Run a task's registered command, with local storage."""
    context = FlyteContextManager.current_context()
    literals = TypeEngine.dict_to_literal_map(context, inputs, task.python_interface.inputs)
    (folder / "inputs.pb").write_bytes(literals.to_flyte_idl().SerializeToString())
    places = {
        "{{.input}}": folder / "inputs.pb",
        "{{.outputPrefix}}": folder / "outputs",
        "{{.rawOutputDataPrefix}}": folder / "raw",
        "{{.checkpointOutputPrefix}}": folder / "checkpoint",
        "{{.prevCheckpointPrefix}}": "",
    }
    container = template(task).container
    command = [*prefix, *(str(places.get(word, word)) for word in container.args)]
    declared = {variable.key: variable.value for variable in container.env}
    return Pod(run(command, folder, status, **declared, **variables), folder / "outputs")
