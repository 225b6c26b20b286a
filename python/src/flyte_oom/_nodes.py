"""A policy for one node, which is one call of a task in a workflow."""

import inspect
import warnings
import weakref
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from flytekit import FlyteContextManager
from flytekit.core.array_node_map_task import ArrayNodeMapTask
from flytekit.core.base_task import PythonTask
from flytekit.core.context_manager import ExecutionState
from flytekit.core.legacy_map_task import MapPythonTask
from flytekit.core.node import Node
from flytekit.core.reference_entity import ReferenceEntity
from flytekit.core.resources import ResourceSpec
from flytekit.remote import FlyteTask

from flyte_oom import _node_name
from flyte_oom._checks import check_inputs, check_limit
from flyte_oom._policy import OnOOM, PolicyError, from_annotations, merge
from flyte_oom._strategy import RetryStrategy, accept, choose_retries

P = ParamSpec("P")
R = TypeVar("R")

_STOCK_OVERRIDES = {
    *inspect.signature(Node.with_overrides).parameters,
    "cache_serialize",
    "cache_version",
} - {"self", "args", "kwargs"}


def override(
    task: Callable[P, R], /, *, retry_strategy: RetryStrategy, **overrides: Any
) -> Callable[P, R]:
    """Return a way to call a task in a workflow with a strategy laid over its own.

        override(align, retry_strategy=RetryStrategy(on_oom=OnOOM(limit="64Gi")))(reads=reads)

    Pass the arguments of flytekit's with_overrides here too: a second call to that
    resets some of the first one's settings.
    """
    accept(retry_strategy)
    _check_can_carry(task)
    if unknown := sorted(overrides.keys() - _STOCK_OVERRIDES):
        raise TypeError(f"unknown overrides, which flytekit would ignore: {', '.join(unknown)}")
    overrides["retries"] = choose_retries(retry_strategy, overrides.get("retries"))
    policy = retry_strategy.on_oom
    if policy:
        _, named = _node_name.split(overrides.get("name") or "")
        _check_has_effect(task, merge(named, policy), overrides)

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        context = FlyteContextManager.current_context()
        state = context.execution_state
        if state and state.mode == ExecutionState.Mode.EAGER_EXECUTION:
            raise PolicyError("an eager task has no nodes to override; set the task's strategy")
        result = task(*args, **kwargs)
        if context.compilation_state and context.compilation_state.mode == 1:
            _override_node(context.compilation_state.nodes[-1], policy, overrides)
        return result

    return call


def _check_can_carry(task: Any) -> None:
    if isinstance(task, ArrayNodeMapTask | MapPythonTask):
        raise PolicyError(
            "a map's elements do not see its node; use flyte_oom.map_task(task, retry_strategy=...)"
        )
    if not isinstance(task, PythonTask | FlyteTask):
        raise PolicyError(
            f"{getattr(task, 'name', type(task).__name__)} cannot carry a retry strategy: write "
            "override(task, ...)(inputs). For a subworkflow or launch plan, set it on the tasks "
            "inside, or on the execution"
        )
    if inspect.iscoroutinefunction(type(task).__call__):
        raise PolicyError(f"{task.name} is async and makes no node when called; set its strategy")


def _check_has_effect(task: Any, policy: OnOOM, overrides: dict[str, Any]) -> None:
    # The settings of a task that was registered elsewhere are not known here.
    if not isinstance(task, ReferenceEntity | FlyteTask):
        policy = merge(from_annotations(task.metadata.annotations), policy)
    if overrides.get("resources"):
        resources = ResourceSpec.from_multiple_resource(overrides["resources"])
    else:
        resources = ResourceSpec(requests=overrides.get("requests"), limits=overrides.get("limits"))
    check_inputs(task, policy)
    check_limit(task, policy, resources)


class _Name(str):
    """A string that can be weakly referenced."""


def _override_node(node: Any, policy: OnOOM | None, overrides: dict[str, Any]) -> None:
    if policy:
        name = _Name(_node_name.with_policy(overrides.get("name") or node.metadata.name, policy))
        # flytekit does not tell us when a node is renamed, which erases its policy. But only
        # the node refers to this string, so if it is freed while the node lives, that happened.
        weakref.finalize(name, _warn_if_erased, weakref.ref(node), str(policy))
        overrides = {**overrides, "name": name}
    node.with_overrides(**overrides)


def _warn_if_erased(reference: Callable[[], Any], policy: str) -> None:
    node = reference()
    if node is not None and not _node_name.has_policy(node.metadata.name):
        warnings.warn(
            f"with_overrides(name={node.metadata.name!r}) erased the node's OOM policy "
            f"({policy}); pass name= to flyte_oom.override",
            RuntimeWarning,
            stacklevel=1,
        )
