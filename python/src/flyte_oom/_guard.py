"""Wraps a task in its pod, to report its out-of-memory exceptions. Local runs never come here."""

import logging
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from flytekit import PythonInstanceTask
from flytekit.core.base_task import IgnoreOutputs
from flytekit.exceptions.system import FlyteNonRecoverableSystemException
from flytekit.exceptions.user import FlyteRecoverableException, FlyteUserRuntimeException
from flytekit.models.dynamic_job import DynamicJobSpec

from flyte_oom import _node_name, _syntax
from flyte_oom._container import COUNT_VARIABLE
from flyte_oom._exceptions import find_out_of_memory, message_of
from flyte_oom._policy import ANNOTATION
from flyte_oom._report import peak_report

ERROR_CODE = "USER:OutOfMemory"

# A child of flytekit's logger, so that our lines take its format and level.
_log = logging.getLogger("flytekit.oom")


class OutOfMemory(Exception):
    """Replaces an exception that counts as out of memory; flytekit reports its error_code."""

    error_code = ERROR_CODE


class RecoverableOutOfMemory(FlyteRecoverableException):
    """Replaces a recoverable exception, so that Flyte still retries it without the plugin."""

    _ERROR_CODE = error_code = ERROR_CODE


class GuardedTask(PythonInstanceTask):
    """Runs another task, reporting its out-of-memory exceptions and its peak memory."""

    def __init__(self, task: Any, exceptions: Collection[str]) -> None:
        super().__init__(
            name=task.name,
            task_config=task.task_config,
            task_type=task.task_type,
            interface=task.python_interface,
            enable_deck=task.enable_deck,
        )
        self._task = task
        self._exceptions = exceptions

    @property
    def lhs(self) -> str:
        """Return the task's name. flytekit would search the modules for it, and not find it."""
        return str(self.name)

    def dispatch_execute(self, ctx: Any, input_literal_map: Any) -> Any:
        """Run the task with the conversion of its inputs and outputs."""
        with self._watching():
            try:
                result = self._task.dispatch_execute(ctx, input_literal_map)
            except (FlyteUserRuntimeException, FlyteNonRecoverableSystemException) as error:
                if replacement := self._replace(error.value):
                    raise FlyteUserRuntimeException(replacement) from error.value
                raise
        if isinstance(result, DynamicJobSpec):
            self._note_unprotected_children(result)
        return result

    def execute(self, **kwargs: Any) -> Any:
        """Run one element of a map, which does the conversions itself."""
        with self._watching():
            try:
                return self._task.execute(**kwargs)
            except Exception as error:
                if replacement := self._replace(error):
                    raise replacement from error
                raise

    def _replace(self, error: Exception) -> Exception | None:
        cause = find_out_of_memory(error, self._exceptions)
        if cause is None:
            return None
        recoverable = isinstance(error, FlyteRecoverableException)
        kind = RecoverableOutOfMemory if recoverable else OutOfMemory
        # Keep the original text: the plugin reads the size of a failed allocation from it.
        links = [error] if cause is error else [error, cause]
        return kind("\nCaused by ".join(f"{type(e).__name__}: {message_of(e)}" for e in links))

    @contextmanager
    def _watching(self) -> Iterator[None]:
        if COUNT_VARIABLE not in os.environ:
            _log.warning(
                "%s has an OOM policy, but its memory will not grow: the flyte-oom plugin is not "
                "installed for this task type, or is not in enforce mode (%s is not set).",
                self.name,
                COUNT_VARIABLE,
            )
        # Measuring has begun already, unless the package came with the code and is not installed.
        report = peak_report()
        try:
            yield
        except FlyteUserRuntimeException as error:
            # A worker of a distributed task raises IgnoreOutputs when it has succeeded.
            report.wanted = isinstance(error.value, IgnoreOutputs)
            raise
        report.wanted = True

    def _note_unprotected_children(self, job: DynamicJobSpec) -> None:
        overridden = {
            node.task_node.reference_id.name
            for node in job.nodes
            if node.task_node and _node_name.has_policy(node.metadata.name)
        }
        names = {child.id.name for child in job.tasks if not _has_policy(child)} - overridden
        if names:
            _log.warning(
                "The OOM policy of %s covers its own body only. These tasks in it have none: %s.",
                self.name,
                ", ".join(sorted(names)),
            )


def _has_policy(template: Any) -> bool:
    annotations = template.metadata.to_flyte_idl().metadata.annotations
    texts = (place.get(ANNOTATION, "") for place in (annotations, template.config or {}))
    return not all(map(_syntax.is_blank, texts))
