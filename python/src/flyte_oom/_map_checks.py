"""Finds maps that flytekit would register without their policy."""

from typing import Any

from flytekit.core.array_node_map_task import ArrayNodeMapTask
from flytekit.core.context_manager import FlyteEntities

from flyte_oom._policy import PolicyError, from_annotations


def check_maps_of(task: Any) -> None:
    """Refuse any map of this task that drops its policy, or that collides with another map."""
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
    """Refuse two maps that differ only in their policy.

    flytekit gives them the same name, so only one of the two policies would be registered.
    """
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
    # A notebook cell that is run again leaves its old map behind, under the same name.
    # Comparing the function too keeps that from counting as a collision.
    return mapped.name, getattr(mapped.python_function_task, "task_function", None)


def _policy_text(task: Any) -> str | None:
    policy = from_annotations(task.metadata.annotations)
    return str(policy) if policy else None
