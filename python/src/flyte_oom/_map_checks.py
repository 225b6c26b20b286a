"""Finds maps that flytekit would register without their policy."""

from typing import Any

from flytekit.core.array_node_map_task import ArrayNodeMapTask
from flytekit.core.context_manager import FlyteEntities

from flyte_oom._policy import ANNOTATION, PolicyError


def check_maps_of(task: Any) -> None:
    """Refuse maps of a task with a policy that lose it, or that collide."""
    for mapped in _maps():
        if mapped.python_function_task is not task:
            continue
        if _policy_text(mapped) is None:
            raise PolicyError(
                f"flytekit.map_task({task.name}, metadata=...) drops the task's OOM policy; "
                "use flyte_oom.map_task"
            )
        check_collision(mapped)


def check_collision(mapped: Any) -> None:
    """Refuse a map whose name, which ignores metadata, is taken by one with another policy."""
    for other in _maps():
        if _identity(other) == _identity(mapped) and _policy_text(other) != _policy_text(mapped):
            raise PolicyError(
                f"two maps of {mapped.python_function_task.name} would be registered under one "
                f"name with different OOM policies ({_policy_text(other) or 'none'} and "
                f"{_policy_text(mapped) or 'none'}); give one of them another concurrency"
            )


def _maps() -> list[Any]:
    return [entity for entity in FlyteEntities.entities if isinstance(entity, ArrayNodeMapTask)]


def _identity(mapped: Any) -> tuple[str, object]:
    # With the function, since a notebook leaves the maps of earlier definitions behind.
    return mapped.name, getattr(mapped.python_function_task, "task_function", None)


def _policy_text(task: Any) -> str | None:
    text: str | None = (task.metadata.annotations or {}).get(ANNOTATION)
    return text
