"""scales_with must name an input, however the policy reaches the task."""

import functools

import flytekit
import pytest
from flytekit import Annotations, ContainerTask, Options, TaskMetadata, kwtypes, workflow
from flytekit.models.task import TaskTemplate
from flytekit.remote import FlyteTask
from support import ANNOTATION, policy, template

from flyte_oom import (
    OnOOM,
    PolicyError,
    RetryStrategy,
    dynamic,
    launch_options,
    map_task,
    override,
    task,
    with_retry_strategy,
)

NO_ANNOTATIONS = Options(annotations=Annotations({}))


def count(reads: int, depth: int) -> int:
    return reads * depth


def idle() -> int:
    return 0


def plain():
    return flytekit.task(count)


def raw():
    inputs = kwtypes(reads=int, depth=int)
    return ContainerTask(name="raw", image="example:1", command=["true"], inputs=inputs)


def reference():
    return flytekit.reference_task("p", "d", "elsewhere", "v")(count)


def fetched():
    return FlyteTask.promote_from_model(TaskTemplate.from_flyte_idl(template(plain())))


def grow(on_oom):
    return RetryStrategy(on_oom=on_oom)


def annotated(on_oom):
    return {ANNOTATION: str(on_oom)}


WAYS = {
    "task": lambda p: task(count, retry_strategy=grow(p)),
    "annotation": lambda p: task(count, annotations=annotated(p)),
    "dynamic": lambda p: dynamic(count, retry_strategy=grow(p)),
    "existing task": lambda p: with_retry_strategy(grow(p))(plain()),
    "container task": lambda p: with_retry_strategy(grow(p))(raw()),
    "node": lambda p: override(plain(), retry_strategy=grow(p)),
    "node's name": lambda p: override(plain(), retry_strategy=grow(OnOOM()), name=f"n [oom: {p}]"),
    "reference task": lambda p: override(reference(), retry_strategy=grow(p)),
    "fetched task": lambda p: override(fetched(), retry_strategy=grow(p)),
    "map": lambda p: map_task(plain(), retry_strategy=grow(p)),
    "partial map": lambda p: map_task(functools.partial(plain(), depth=1), retry_strategy=grow(p)),
    "map's metadata": lambda p: map_task(plain(), metadata=TaskMetadata(annotations=annotated(p))),
    "execution": lambda p: launch_options(plain(), p, NO_ANNOTATIONS),
    "execution of a fetched task": lambda p: launch_options(fetched(), p, NO_ANNOTATIONS),
}


@pytest.mark.parametrize("attach", WAYS.values(), ids=WAYS)
def test_only_the_tasks_own_inputs_are_accepted(attach):
    with pytest.raises(PolicyError, match=r"no input raeds to scale with; did you mean reads\?"):
        attach(OnOOM(scales_with=["depth", "raeds"]))
    assert attach(OnOOM(scales_with=["depth", "reads"])) is not None


@pytest.mark.parametrize(
    ("function", "fix"), [(count, "its inputs are reads, depth"), (idle, "it has none")]
)
def test_name_with_no_near_match_gets_the_choices(function, fix):
    with pytest.raises(PolicyError, match=fix):
        task(function, retry_strategy=grow(OnOOM(scales_with="volume")))


def test_map_can_clear_the_tasks_names():
    made = task(count, retry_strategy=grow(OnOOM(learn="fit", scales_with="reads")))
    cleared = map_task(made, retry_strategy=grow(OnOOM(scales_with=[])))
    assert policy(made) == "learn=fit,scales-with=reads"
    assert policy(cleared) == "learn=fit,scales-with="


def test_execution_of_a_workflow_may_name_an_input_of_its_tasks():
    counted = plain()

    @workflow
    def fixed() -> int:
        return counted(reads=1, depth=2)

    options = launch_options(fixed, OnOOM(scales_with="reads"), NO_ANNOTATIONS)
    assert options.annotations.values == {ANNOTATION: "scales-with=reads"}
