"""The keyword arguments of flytekit.task, spelt out so that editors can complete them."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any, Literal

from flytekit import (
    Cache,
    Documentation,
    ImageSpec,
    PodTemplate,
    PythonFunctionTask,
    Resources,
    Secret,
)
from flytekit.deck import DeckField
from flytekit.extend import TaskResolverMixin
from flytekit.extras.accelerators import BaseAccelerator
from typing_extensions import TypedDict


class TaskArguments(TypedDict, total=False):
    task_config: Any
    cache: bool | Cache
    cache_serialize: bool
    cache_version: str
    cache_ignore_input_vars: tuple[str, ...]
    retries: int
    interruptible: bool | None
    deprecated: str
    timeout: timedelta | int
    container_image: str | ImageSpec | None
    environment: dict[str, str] | None
    requests: Resources | None
    limits: Resources | None
    secret_requests: list[Secret] | None
    execution_mode: PythonFunctionTask.ExecutionBehavior
    node_dependency_hints: Iterable[Any] | None
    task_resolver: TaskResolverMixin | None
    docs: Documentation | None
    disable_deck: bool | None
    enable_deck: bool | None
    deck_fields: tuple[DeckField, ...] | None
    pod_template: PodTemplate | None
    pod_template_name: str | None
    accelerator: BaseAccelerator | None
    pickle_untyped: bool
    shared_memory: Literal[True] | str | None
    resources: Resources | None
    labels: dict[str, str] | None
    annotations: dict[str, str] | None
