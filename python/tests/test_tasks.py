import inspect
from dataclasses import dataclass

import cloudpickle
import flytekit
import pytest
from flytekit import ContainerTask, PythonFunctionTask, Resources, TaskMetadata, workflow
from flytekit.extend import TaskPlugins
from support import ANNOTATION, policy, template

from flyte_oom import (
    Attempt,
    OnOOM,
    PolicyError,
    RetryStrategy,
    current_attempt,
    dynamic,
    task,
    with_retry_strategy,
)
from flyte_oom._arguments import TaskArguments

GROW = RetryStrategy(retries=3, on_oom=OnOOM(factor=2, limit="16Gi"))


def double(x: int) -> int:
    return 2 * x


def container(name="raw", **arguments):
    return ContainerTask(name=name, image="example:1", command=["true"], **arguments)


@pytest.mark.parametrize(
    "make",
    [
        lambda: task(retry_strategy=GROW)(double),
        lambda: task(double, retry_strategy=GROW),
        lambda: dynamic(retry_strategy=GROW)(double),
        lambda: with_retry_strategy(GROW)(flytekit.task(double)),
        lambda: with_retry_strategy(GROW)(container()),
    ],
    ids=["task", "task called", "dynamic", "existing task", "container task"],
)
def test_strategy_reaches_the_template(make):
    made = make()
    assert policy(made) == "factor=2,limit=16Gi"
    assert template(made).metadata.retries.retries == 3


def test_no_strategy_gives_the_stock_template():
    assert template(task(retries=1)(double)) == template(flytekit.task(retries=1)(double))


def test_strategy_changes_only_policy_retries_and_resolver():
    shared = {"team": "genomics"}
    arguments = {"cache": flytekit.Cache(version="1"), "annotations": shared}
    ours = template(task(retry_strategy=GROW, **arguments)(double))
    stock = template(flytekit.task(retries=3, **arguments)(double))
    del ours.metadata.metadata.annotations[ANNOTATION]
    del ours.config[ANNOTATION]
    assert ours.container.args[-4:] == stock.container.args[-4:]
    ours.container.args[:] = stock.container.args
    assert ours == stock
    assert shared == {"team": "genomics"}


def test_editors_are_offered_every_flytekit_argument():
    stock = inspect.signature(flytekit.task).parameters.keys() - {"_task_function", "kwargs"}
    assert stock <= TaskArguments.__annotations__.keys()


def test_layers_on_one_task_merge_by_key():
    made = task(annotations={ANNOTATION: "learn=fit,factor=5"}, retry_strategy=GROW)(double)
    with_retry_strategy(RetryStrategy(on_oom=OnOOM(limit="32Gi")))(made)
    assert policy(made) == "factor=2,limit=32Gi,learn=fit"
    assert list(template(made).container.args).count("oom-resolver") == 1


def test_annotation_of_only_a_comment_switches_nothing_on():
    arguments = {"annotations": {ANNOTATION: "# factor=2"}}
    assert template(task(**arguments)(double)) == template(flytekit.task(**arguments)(double))


def test_max_delay_layered_below_delay_is_written_as_a_policy_that_the_plugin_accepts():
    made = task(annotations={ANNOTATION: "delay=5m"}, retries=1)(double)
    with_retry_strategy(RetryStrategy(on_oom=OnOOM(max_delay="1m")))(made)
    assert policy(made) == "delay=1m,max-delay=1m"


@pytest.mark.parametrize("retries", [None, 0])
@pytest.mark.parametrize("text", ["retries=3", "factor=3", "retries=0"])
def test_task_with_no_retries_of_its_own_can_have_a_policy(retries, text):
    made = task(retry_strategy=RetryStrategy(retries, OnOOM.parse(text)))(double)
    assert (policy(made), template(made).metadata.retries.retries) == (text, 0)


def test_policy_can_be_switched_off_without_retries():
    off = RetryStrategy(retries=0, on_oom=OnOOM(enabled=False))
    assert policy(task(retry_strategy=off)(double)) == "enabled=false"


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        ({"retry_strategy": GROW, "retries": 1}, "contradicts"),
        ({"retry_strategy": GROW, "requests": Resources(mem="17Gi")}, "below the memory request"),
        ({"retry_strategy": GROW, "limits": Resources(mem="17Gi")}, "below the memory request"),
        ({"retry_strategy": GROW, "resources": Resources(mem=("20G", "30G"))}, "request of 20G"),
        ({"annotations": {ANNOTATION: "facter=2"}}, "did you mean factor"),
    ],
)
def test_mistake_raises_at_the_decorator(arguments, mention):
    with pytest.raises(PolicyError, match=mention):
        task(**arguments)(double)


def test_bare_policy_is_not_a_strategy():
    with pytest.raises(TypeError, match="RetryStrategy"):
        task(retry_strategy=OnOOM())


@pytest.mark.parametrize(
    ("make", "mention"),
    [
        (lambda: double, "above @task"),
        (lambda: flytekit.map_task(flytekit.task(double)), "flyte_oom.map_task"),
        (lambda: flytekit.reference_task("p", "d", "n", "v")(double), "flyte_oom.override"),
    ],
)
def test_decorator_refuses_what_cannot_carry_a_policy(make, mention):
    with pytest.raises(PolicyError, match=mention):
        with_retry_strategy(GROW)(make())


def test_policy_does_not_leak_through_shared_metadata():
    metadata = TaskMetadata()
    container("other", metadata=metadata)
    with pytest.raises(PolicyError, match="shares its TaskMetadata with other"):
        with_retry_strategy(GROW)(container(metadata=metadata))


def test_strategy_given_to_a_stock_container_task_warns():
    with pytest.warns(RuntimeWarning, match="never applied"):
        container(retry_strategy=RetryStrategy(retries=1, on_oom=OnOOM()))


@workflow
def outer() -> int:
    return task(retry_strategy=GROW)(double)(x=1)


def test_task_defined_in_a_workflow_is_still_found():
    template(outer)
    assert template(outer.nodes[0].flyte_entity).container.args[-1] == "0"


def test_local_run_is_unchanged(monkeypatch):
    monkeypatch.delenv("FLYTE_OOM_COUNT", raising=False)
    monkeypatch.delenv("FLYTE_OOM_MEMORY_LIMIT", raising=False)

    @task(retry_strategy=GROW)
    def hungry():
        raise MemoryError

    with pytest.raises(MemoryError):
        hungry()
    assert task(retry_strategy=GROW)(double)(x=2) == 4
    assert current_attempt() == Attempt(memory_limit=None, oom_count=0)


@dataclass
class Replicas:
    requests: Resources


@dataclass
class Training:
    """Shaped like the configs of the Kubeflow plugins."""

    worker: Replicas


class TrainingTask(PythonFunctionTask):
    def __init__(self, task_config, task_function, **arguments):
        super().__init__(task_config, task_function, task_type="pytorch", **arguments)


TaskPlugins.register_pythontask_plugin(Training, TrainingTask)


def test_plugin_task_keeps_its_class_and_its_function():
    made = task(task_config=Training(Replicas(Resources(mem="1Gi"))), retry_strategy=GROW)(double)
    assert type(made) is TrainingTask
    assert policy(made) == "factor=2,limit=16Gi"
    assert cloudpickle.loads(cloudpickle.dumps(made.task_function))(x=2) == 4


def test_limit_below_a_replica_groups_request_raises():
    with pytest.raises(PolicyError, match="worker memory request of 32Gi"):
        task(task_config=Training(Replicas(Resources(mem="32Gi"))), retry_strategy=GROW)(double)
