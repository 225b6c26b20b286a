"""A policy for a task, which travels in its template's annotations and config."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, overload

import flytekit
from flytekit import PythonFunctionTask
from flytekit.core.array_node_map_task import ArrayNodeMapTask
from flytekit.core.base_task import PythonTask
from flytekit.core.context_manager import FlyteEntities
from flytekit.core.legacy_map_task import MapPythonTask
from flytekit.core.python_auto_container import PythonAutoContainerTask
from flytekit.core.reference_entity import ReferenceEntity
from typing_extensions import Unpack

from flyte_oom._arguments import TaskArguments
from flyte_oom._checks import check_inputs, check_limit
from flyte_oom._config import repeat_in_config
from flyte_oom._policy import ANNOTATION, PolicyError, from_annotations, merge, write_layer
from flyte_oom._strategy import RetryStrategy, accept, choose_retries
from flyte_oom.resolver import Resolver

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


@overload
def task(
    function: None = None,
    /,
    *,
    retry_strategy: RetryStrategy | None = None,
    **arguments: Unpack[TaskArguments],
) -> Callable[[Callable[..., Any]], PythonFunctionTask[Any]]: ...
@overload
def task(
    function: Callable[P, R],
    /,
    *,
    retry_strategy: RetryStrategy | None = None,
    **arguments: Unpack[TaskArguments],
) -> Callable[P, R] | PythonFunctionTask[Any]: ...
def task(
    function: Callable[..., Any] | None = None,
    /,
    *,
    retry_strategy: RetryStrategy | None = None,
    **arguments: Unpack[TaskArguments],
) -> Any:
    """flytekit.task, with a retry_strategy that can retry with more memory."""
    decorate = _decorator(flytekit.task, retry_strategy, arguments)
    return decorate if function is None else decorate(function)


@overload
def dynamic(
    function: None = None,
    /,
    *,
    retry_strategy: RetryStrategy | None = None,
    **arguments: Unpack[TaskArguments],
) -> Callable[[Callable[..., Any]], PythonFunctionTask[Any]]: ...
@overload
def dynamic(
    function: Callable[P, R],
    /,
    *,
    retry_strategy: RetryStrategy | None = None,
    **arguments: Unpack[TaskArguments],
) -> Callable[P, R] | PythonFunctionTask[Any]: ...
def dynamic(
    function: Callable[..., Any] | None = None,
    /,
    *,
    retry_strategy: RetryStrategy | None = None,
    **arguments: Unpack[TaskArguments],
) -> Any:
    """flytekit.dynamic, with a retry_strategy for its body. The tasks in it need their own."""
    decorate = _decorator(flytekit.dynamic, retry_strategy, arguments)
    return decorate if function is None else decorate(function)


def with_retry_strategy(retry_strategy: RetryStrategy) -> Callable[[T], T]:
    """Return a decorator that adds a strategy to an existing task, in place.

    Put it above flytekit's @task, or call it on a ContainerTask or any other task object.
    """
    accept(retry_strategy)

    def decorate(existing: T) -> T:
        _check_can_carry(existing)
        apply_strategy(existing, retry_strategy)
        return existing

    return decorate


def apply_strategy(target: Any, strategy: RetryStrategy) -> None:
    """Lay a strategy over what a task already has."""
    resolver = lay_over(target.metadata, target, strategy)
    if resolver:
        target.set_resolver(resolver)
    repeat_in_config(target)


def lay_over(metadata: Any, target: Any, strategy: RetryStrategy) -> Resolver | None:
    """Write a strategy into metadata, and return the resolver that the task then needs."""
    policy = from_annotations(metadata.annotations)
    if strategy.on_oom:
        policy = merge(policy, strategy.on_oom)
    if policy:
        check_inputs(target, policy)
        check_limit(target, policy)
        # A new dictionary: the caller may have given the old one to other tasks too.
        metadata.annotations = {**(metadata.annotations or {}), ANNOTATION: write_layer(policy)}
    if strategy.retries is not None:
        metadata.retries = strategy.retries
    if policy and isinstance(target, PythonAutoContainerTask):
        return Resolver(target, policy)
    return None


def _decorator(
    stock: Callable[..., Any], strategy: RetryStrategy | None, arguments: TaskArguments
) -> Callable[[Callable[..., Any]], Any]:
    chosen = RetryStrategy() if strategy is None else strategy
    accept(chosen)
    choose_retries(chosen, arguments.get("retries"))
    make_task = stock(**arguments)

    def decorate(function: Callable[..., Any]) -> Any:
        made = make_task(function)
        apply_strategy(made, chosen)
        return made

    return decorate


def _check_can_carry(existing: Any) -> None:
    if isinstance(existing, ArrayNodeMapTask | MapPythonTask):
        raise PolicyError("for a map, use flyte_oom.map_task(task, retry_strategy=...)")
    if isinstance(existing, ReferenceEntity) or not isinstance(existing, PythonTask):
        raise PolicyError(
            f"{getattr(existing, 'name', existing)} is not a task defined here. Put "
            "@with_retry_strategy above @task; for a registered task, use flyte_oom.override"
        )
    for other in FlyteEntities.entities:
        if other is not existing and getattr(other, "metadata", None) is existing.metadata:
            raise PolicyError(
                f"{existing.name} shares its TaskMetadata with {other.name}. Give each task its "
                "own, and add the strategy before mapping the task"
            )
