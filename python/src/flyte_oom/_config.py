"""Repeats a task's policy in its template's config.

A flyteadmin before 1.16 drops a template's annotations, but keeps its config.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from flytekit.core.array_node_map_task import ArrayNodeMapTask
from flytekit.core.context_manager import FlyteEntities
from flytekit.core.legacy_map_task import MapPythonTask

from flyte_oom._policy import ANNOTATION, from_annotations, merge, write_layer


def repeat_in_config(task: Any) -> None:
    """Make a task or a map that has a policy write it in its config too."""
    if not from_annotations(task.metadata.annotations):
        return
    # A map takes its task's config, but must not take its task's policy with it.
    current = (_element(task) or task).get_config
    stock = current.stock if isinstance(current, _GetConfig) else current
    # On the object, not in a subclass: flytekit chooses a map's mode by its task's exact class.
    task.get_config = _GetConfig(task, stock)


def repeat_in_maps_of(task: Any) -> None:
    """Do the same for the task's maps, which flytekit's map_task can give another policy."""
    for entity in FlyteEntities.entities:
        if _element(entity) is task:
            repeat_in_config(entity)


def _element(entity: Any) -> Any:
    if isinstance(entity, ArrayNodeMapTask):
        return entity.python_function_task
    return entity.run_task if isinstance(entity, MapPythonTask) else None


@dataclass(eq=False, repr=False)
class _GetConfig:
    """Stands in for get_config. It reads the annotation at each call, so it cannot go stale."""

    task: Any
    stock: Callable[[Any], Mapping[str, str] | None]

    def __call__(self, settings: Any) -> dict[str, str]:
        config = dict(self.stock(settings) or {})
        if policy := from_annotations(self.task.metadata.annotations):
            # The plugin lays the annotation over a policy that the config has of its own.
            config[ANNOTATION] = write_layer(merge(from_annotations(config), policy))
        return config
