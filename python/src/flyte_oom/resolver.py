"""Loads a task that has a policy, in its pod.

A task resolver is flytekit's hook between pyflyte-execute and a task of any class. Registered
tasks name this module and repeat these arguments, so both must stay readable by later versions.
"""

from collections.abc import Sequence
from typing import Any

from flytekit.extend import TaskResolverMixin
from flytekit.tools.module_loader import load_object_from_module

from flyte_oom._config import repeat_in_maps_of
from flyte_oom._guard import GuardedTask
from flyte_oom._map_checks import check_maps_of
from flyte_oom._policy import OnOOM

__all__: list[str] = []

# A shell runs a Ray task's arguments unquoted, and would expand the $ in an exception's name.
_DOLLAR = "%24"


class Loader(TaskResolverMixin):
    """The half that runs in the pod: loads a task with its own resolver, and guards it."""

    @property
    def location(self) -> str:
        return f"{__name__}.Loader"

    def name(self) -> str:
        return "flyte-oom"

    @staticmethod
    def load_task(loader_args: Sequence[str]) -> GuardedTask:
        _, exceptions, _, location, *arguments = loader_args
        task = load_object_from_module(location).load_task(loader_args=arguments)
        return GuardedTask(task, exceptions.replace(_DOLLAR, "$").split(",")[1:])


class Resolver(Loader):
    """The half that runs at registration: writes the arguments that Loader reads."""

    def __init__(self, task: Any, policy: OnOOM) -> None:
        current = task.task_resolver
        guarded = isinstance(current, Resolver)
        self._inner: Any = current._inner if guarded else current
        self._task = task
        # The first name only keeps the argument from being empty; Loader skips it.
        self._exceptions = ["MemoryError", *map(str, policy.exceptions or ())]

    def loader_args(self, settings: Any, t: Any) -> list[str]:
        # See to the maps here: flytekit calls this at registration, when all of them exist.
        check_maps_of(t)
        repeat_in_maps_of(t)
        return [
            "oom-exceptions",
            ",".join(self._exceptions).replace("$", _DOLLAR),
            "oom-resolver",
            self._inner.location,
            *self._inner.loader_args(settings, self._task),
        ]

    def __eq__(self, other: object) -> bool:
        # A workflow finds the tasks defined in its body by comparing their resolver to itself.
        return other is self or other is self._inner

    def __hash__(self) -> int:
        return hash(self._inner)
