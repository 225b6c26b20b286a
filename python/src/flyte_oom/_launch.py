"""A policy for one execution, which travels in the execution's annotations."""

import dataclasses
import logging
from typing import Any

from flytekit import Annotations, Options
from flytekit.core.base_task import Task
from flytekit.remote import FlyteTask, FlyteWorkflow

from flyte_oom._checks import check_inputs
from flyte_oom._policy import ANNOTATION, OnOOM, PolicyError, from_annotations, merge, write_layer

_log = logging.getLogger("flytekit.oom")


def launch_options(entity: Any, on_oom: OnOOM, options: Options | None = None) -> Options:
    """Return options for FlyteRemote.execute that give every task of one execution a policy.

    An execution's annotations replace its launch plan's, so the result repeats those.
    A task that has enabled=False stays off, unless this policy says enabled=True.

    Args:
        entity: The launch plan, workflow or task that will be executed.
        on_oom: Laid over any policy in the launch plan and in options.
        options: Other options to keep; they are not changed.
    """
    if not isinstance(on_oom, OnOOM):
        raise TypeError(f"on_oom={on_oom!r}: pass OnOOM(...); an execution cannot change retries")
    options = options or Options()
    annotations: dict[str, str] = {}
    policy = None
    for source in (_default_annotations(entity), options.annotations):
        values = source.values if source else {}
        annotations.update(values)
        if layer := from_annotations(values):
            policy = _merge(policy, layer)
    if not annotations and options.annotations is None:
        _log.warning(
            "The OOM policy replaces any default annotations of the project for this execution. "
            "Repeat them in options, or pass Options(annotations=Annotations({})) if it has none."
        )
    policy = _merge(policy, on_oom)
    # The tasks of a workflow have different inputs, so there the plugin notes a missing one.
    if isinstance(entity, Task | FlyteTask):
        check_inputs(entity, policy)
    # The canonical text of an empty policy is "enabled=true", which says more here.
    annotations[ANNOTATION] = "{}" if policy == OnOOM() else write_layer(policy)
    return dataclasses.replace(options, annotations=Annotations(annotations))


def _merge(lower: OnOOM | None, upper: OnOOM) -> OnOOM:
    # All of these layers are the execution's, so one's enabled=true holds until another objects.
    if lower and lower.enabled and upper.enabled is None:
        upper = dataclasses.replace(upper, enabled=True)
    return merge(lower, upper)


def _default_annotations(entity: Any) -> Annotations | None:
    if isinstance(entity, FlyteWorkflow):
        raise PolicyError(
            f"the annotations of {entity.name} are in its launch plan; "
            "pass remote.fetch_launch_plan(...) instead"
        )
    holder = getattr(entity, "default_options", None) or entity
    annotations = getattr(holder, "annotations", None)
    return annotations if isinstance(annotations, Annotations) else None
