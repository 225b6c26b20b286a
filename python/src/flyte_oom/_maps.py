"""A policy for one map. Its elements cannot see their node, so it goes in the map's template."""

import copy
import functools
from typing import Any

import flytekit
from flytekit import PythonFunctionTask, PythonInstanceTask, TaskMetadata
from flytekit.core.context_manager import FlyteEntities
from flytekit.core.reference_entity import ReferenceEntity

from flyte_oom._config import repeat_in_config
from flyte_oom._map_checks import check_collision
from flyte_oom._policy import ANNOTATION, PolicyError, from_annotations, merge, write_layer
from flyte_oom._strategy import RetryStrategy, accept
from flyte_oom._tasks import lay_over


def map_task(
    target: Any,
    concurrency: int | None = None,
    min_successes: int | None = None,
    min_success_ratio: float = 1.0,
    *,
    retry_strategy: RetryStrategy | None = None,
    metadata: TaskMetadata | None = None,
    **arguments: Any,
) -> Any:
    """flytekit.map_task, with a retry_strategy laid over the task's own for this map only.

    Each element has its own retries, and only those that run out of memory grow.
    """
    strategy = RetryStrategy() if retry_strategy is None else retry_strategy
    accept(strategy)
    element: Any = target.func if isinstance(target, functools.partial) else target
    stock = functools.partial(
        flytekit.map_task,
        concurrency=concurrency,
        min_successes=min_successes,
        min_success_ratio=min_success_ratio,
        **arguments,
    )
    if not _has_own_template(element):
        if retry_strategy is not None:
            raise PolicyError(
                f"a map of {getattr(element, 'name', element)} cannot carry a retry strategy: "
                "only a map of a Python task defined here can. Set it on the task itself"
            )
        return stock(target)

    metadata = _inherit(element, metadata)
    if resolver := lay_over(metadata, element, strategy):
        if isinstance(element, PythonInstanceTask):
            _ = element.lhs  # flytekit finds and caches the variable's name; a copy has none.
        # On a copy, so that the task's other uses keep their own exceptions.
        element = copy.copy(element)
        element.set_resolver(resolver)
    if isinstance(target, functools.partial):
        element = functools.partial(element, *target.args, **target.keywords)

    mapped = stock(element, metadata=metadata)
    try:
        check_collision(mapped)
    except PolicyError:
        # flytekit has listed the refused map already. In a notebook, it would collide again.
        FlyteEntities.entities.remove(mapped)
        raise
    repeat_in_config(mapped)
    return mapped


def _has_own_template(element: Any) -> bool:
    local = isinstance(element, PythonFunctionTask | PythonInstanceTask)
    return local and not isinstance(element, ReferenceEntity)


def _inherit(element: Any, given: TaskMetadata | None) -> TaskMetadata:
    """Return new metadata for a map, which keeps the task's policy even if it replaces the rest."""
    metadata = copy.copy(element.metadata if given is None else given)
    inherited = from_annotations(element.metadata.annotations)
    if given is not None and inherited:
        own = from_annotations(given.annotations)
        policy = merge(inherited, own) if own else inherited
        metadata.annotations = {**(given.annotations or {}), ANNOTATION: write_layer(policy)}
    return metadata
