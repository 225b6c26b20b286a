"""Refuses a valid policy that could have no effect on the task that it is given to."""

import difflib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from flytekit import Resources

from flyte_oom import _quantity
from flyte_oom._policy import OnOOM, PolicyError

# The attributes of task configs that describe a group of pods.
_KUBEFLOW_GROUPS = ("master", "worker", "chief", "ps", "evaluator", "launcher")
_DASK_GROUPS = ("scheduler", "workers")


def check_inputs(task: Any, policy: OnOOM) -> None:
    """Refuse a name in scales_with that is not among the task's inputs."""
    if policy.enabled is False or not policy.scales_with:
        return
    inputs = list(task.interface.inputs)
    for name in policy.scales_with:
        if name not in inputs:
            raise PolicyError(
                f"{task.name} has no input {name} to scale with; {_fix(name, inputs)}"
            )


def _fix(name: str, inputs: list[str]) -> str:
    if close := difflib.get_close_matches(name, inputs, n=1):
        return f"did you mean {close[0]}?"
    return f"its inputs are {', '.join(inputs)}" if inputs else "it has none, so remove scales_with"


def check_limit(task: Any, policy: OnOOM, resources: Any = None) -> None:
    """Refuse a limit below a memory request. A node's resources replace the task's."""
    if policy.enabled is False or policy.limit is None:
        return
    ceiling = _quantity.to_bytes(str(policy.limit))
    for what, request in _requests(task, resources):
        size = 0
        with suppress(ValueError):  # Judging the declared quantity is Flyte's job.
            size = _quantity.to_bytes(str(request))
        if ceiling < size:
            raise PolicyError(
                f"{task.name}: limit={policy.limit} is below {what} of {request}; "
                "raise the limit or request less"
            )


def _requests(task: Any, resources: Any) -> Iterator[tuple[str, object]]:
    if request := _memory(resources) or _memory(getattr(task, "resources", None)):
        yield "the memory request", request
    for name, group in _groups(getattr(task, "task_config", None)):
        if request := _memory(group):
            yield f"the {name} memory request", request


def _groups(config: object) -> Iterator[tuple[str, object]]:
    for name in (*_KUBEFLOW_GROUPS, *_DASK_GROUPS):
        yield name, getattr(config, name, None)
    # Ray has a head, and a list of groups that the user names.
    yield "head", getattr(config, "head_node_config", None)
    for group in getattr(config, "worker_node_config", None) or ():
        yield getattr(group, "group_name", "worker"), group


def _memory(holder: object) -> object:
    # Kubernetes takes the limit as the request when there is no other.
    for side in ("requests", "limits"):
        resources = getattr(holder, side, None)
        if isinstance(resources, Resources) and resources.mem:
            return resources.mem
    return None
