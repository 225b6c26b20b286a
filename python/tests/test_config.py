"""A task's policy survives a flyteadmin that drops TaskMetadata.metadata."""

import copy
import functools
from dataclasses import dataclass

import cloudpickle
import flytekit
import pytest
from flyteidl.core.tasks_pb2 import TaskTemplate
from flytekit import Cache, ContainerTask, PodTemplate, PythonFunctionTask, TaskMetadata, workflow
from flytekit.core import legacy_map_task
from flytekit.core.context_manager import FlyteEntities
from flytekit.extend import TaskPlugins
from flytekit.extras.sqlite3.task import SQLite3Config, SQLite3Task
from flytekit.extras.tasks.shell import ShellTask
from support import ANNOTATION, policy, template

from flyte_oom import OnOOM, RetryStrategy, dynamic, map_task, override, task, with_retry_strategy

GROW = RetryStrategy(on_oom=OnOOM(factor=3))
OFF = RetryStrategy(on_oom=OnOOM(enabled=False))


def double(x: int) -> int:
    return 2 * x


def pod():
    pytest.importorskip("kubernetes")  # PodTemplate needs it, but flytekit does not install it.
    return PodTemplate(primary_container_name="main")


async def double_eagerly(x: int) -> int:
    return 2 * x


def container(**arguments):
    return ContainerTask(name="raw", image="example:1", command=["true"], **arguments)


def query():
    return SQLite3Task("query", "select 1", task_config=SQLite3Config("rows.db"))


shell = ShellTask(name="shell", script="true")


@dataclass
class Settings:
    config: dict[str, str] | None


class ConfiguredTask(PythonFunctionTask):
    def get_config(self, settings):
        return self.task_config.config


TaskPlugins.register_pythontask_plugin(Settings, ConfiguredTask)


def old_config(entity):
    """Return the config that propeller gets through a flyteadmin before 1.16."""
    stored = template(entity)
    stored.metadata.ClearField("metadata")
    return dict(TaskTemplate.FromString(stored.SerializeToString()).config)


def places(entity):
    return policy(entity), old_config(entity).get(ANNOTATION)


KINDS = {
    "task": lambda s: task(double, retry_strategy=s),
    "dynamic": lambda s: dynamic(double, retry_strategy=s),
    "eager": lambda s: with_retry_strategy(s)(flytekit.eager(double_eagerly)),
    "query": lambda s: with_retry_strategy(s)(query()),
    "existing task": lambda s: with_retry_strategy(s)(flytekit.task(double)),
    "container": lambda s: with_retry_strategy(s)(container()),
    "container in a pod": lambda s: with_retry_strategy(s)(container(pod_template=pod())),
    "pod template": lambda s: task(double, retry_strategy=s, pod_template=pod()),
    "plugin": lambda s: task(double, retry_strategy=s, task_config=Settings({"a": "b"})),
    "plugin with no config": lambda s: task(double, retry_strategy=s, task_config=Settings(None)),
    "map": lambda s: map_task(flytekit.task(double), retry_strategy=s),
    "map of a pod": lambda s: map_task(flytekit.task(double, pod_template=pod()), retry_strategy=s),
    "map of a partial": lambda s: map_task(functools.partial(task(double, retry_strategy=s))),
    "map of a shell task": lambda s: map_task(shell, retry_strategy=s),
    "stock map": lambda s: flytekit.map_task(task(double, retry_strategy=s)),
    "legacy map": lambda s: legacy_map_task.map_task(task(double, retry_strategy=s)),
}


@pytest.mark.parametrize("strategy", [GROW, OFF], ids=["grow", "opt out"])
@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_policy_is_added_to_the_config(make, strategy):
    made, text = make(strategy), str(strategy.on_oom)
    ours = policy(made), old_config(made)
    FlyteEntities.entities.remove(made)  # Or the two maps would collide.
    stock = old_config(make(RetryStrategy()))
    assert ANNOTATION not in stock
    assert ours == (text, {**stock, ANNOTATION: text})


def test_later_layers_reach_both_places():
    made = task(double, annotations={ANNOTATION: "limit=8Gi"})
    assert places(made) == ("limit=8Gi",) * 2
    with_retry_strategy(GROW)(made)
    assert places(made) == ("factor=3,limit=8Gi",) * 2
    made.metadata.annotations = None
    assert places(made) == (None, None)


def test_map_and_its_task_each_keep_their_own_policy():
    element = task(double, retry_strategy=GROW)
    exempt = map_task(element, 1, retry_strategy=OFF)
    inheriting = map_task(element, 2, metadata=TaskMetadata())
    assert places(exempt) == ("factor=3,enabled=false",) * 2
    assert places(inheriting) == places(element) == ("factor=3",) * 2


def test_map_does_not_give_its_task_a_policy():
    element = flytekit.task(double)
    template(map_task(element, retry_strategy=GROW))
    assert places(element) == (None, None)


@pytest.mark.parametrize("stock_map", [flytekit.map_task, legacy_map_task.map_task])
def test_stock_map_that_replaces_the_policy_replaces_both(stock_map):
    metadata = TaskMetadata(annotations={ANNOTATION: "enabled=false"})
    mapped = stock_map(task(double, retry_strategy=GROW), metadata=metadata)
    assert old_config(mapped) == {ANNOTATION: "enabled=false"}


def test_policy_in_a_plugins_own_config_stays_below_the_annotation():
    own = {ANNOTATION: "factor=5,limit=8Gi"}
    made = task(double, retry_strategy=GROW, task_config=Settings(own))
    assert places(made) == ("factor=3", "factor=3,limit=8Gi")
    assert own == {ANNOTATION: "factor=5,limit=8Gi"}


def test_overridden_nodes_keep_the_tasks_policy():
    made = task(double, retry_strategy=GROW, task_config=Settings({"a": "b"}))

    @workflow
    def tuned():
        made(x=1).with_overrides(task_config=Settings({"a": "c"}), container_image="other:1")
        override(made, retry_strategy=OFF)(x=1)

    template(tuned)
    for node in tuned.nodes:
        assert old_config(node.flyte_entity) == {"a": "c", ANNOTATION: "factor=3"}


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda made: cloudpickle.loads(cloudpickle.dumps(made))]
)
def test_copy_has_a_policy_of_its_own(clone):
    original = with_retry_strategy(GROW)(container())
    copied = clone(original)
    copied.metadata.annotations[ANNOTATION] = "enabled=false"
    assert places(copied) == ("enabled=false",) * 2
    assert places(original) == ("factor=3",) * 2


class FromSource:
    """A cache policy that makes a version from all that flytekit offers it."""

    def get_version(self, salt, params):
        return f"{params.func.__name__}{params.container_image}{params.pod_template}"


@pytest.mark.parametrize("cache", [Cache("1", ignored_inputs="x"), Cache(policies=FromSource())])
@pytest.mark.parametrize("wrap", [lambda made: made, map_task], ids=["task", "map"])
def test_cache_key_is_unchanged(cache, wrap):
    def key(made):
        # What propeller makes a cache key from, beside the inputs.
        t = template(wrap(made))
        assert t.metadata.discoverable
        return t.id, t.interface, t.metadata.discovery_version, t.metadata.cache_ignore_input_vars

    stock = key(flytekit.task(double, cache=cache))
    FlyteEntities.entities.pop()  # Or the two maps would collide.
    assert key(task(double, cache=cache, retry_strategy=GROW)) == stock
