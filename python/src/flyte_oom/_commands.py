"""Measures the peak memory of flytekit's commands that run a task, whatever the task is."""

import functools
from collections.abc import Callable
from typing import Any

from flytekit.bin import entrypoint

from flyte_oom._report import peak_report


def measure_commands() -> None:
    for command in (entrypoint.execute_task_cmd, entrypoint.map_execute_task_cmd):
        command.callback = _measured(command.callback)


def _measured(callback: Callable[..., Any]) -> Callable[..., Any]:
    # An exit handler alone would not do, since it cannot see the exit code.
    @functools.wraps(callback)
    def run(*args: Any, **kwargs: Any) -> Any:
        report = peak_report()
        try:
            result = callback(*args, **kwargs)
        except BaseException as error:
            report.wanted = isinstance(error, SystemExit) and not error.code
            raise
        report.wanted = True
        return result

    return run
