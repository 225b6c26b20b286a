"""Retry out-of-memory Flyte tasks with more memory."""

from flyte_oom._attempt import Attempt, current_attempt
from flyte_oom._launch import launch_options
from flyte_oom._maps import map_task
from flyte_oom._nodes import override
from flyte_oom._policy import OnOOM, PolicyError
from flyte_oom._strategy import RetryStrategy
from flyte_oom._tasks import dynamic, task, with_retry_strategy

__all__ = [
    "Attempt",
    "OnOOM",
    "PolicyError",
    "RetryStrategy",
    "current_attempt",
    "dynamic",
    "launch_options",
    "map_task",
    "override",
    "task",
    "with_retry_strategy",
]
