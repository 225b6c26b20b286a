"""A number of retries together with a policy."""

import sys
import warnings
from dataclasses import dataclass

from flyte_oom._policy import OnOOM, PolicyError


@dataclass(frozen=True)
class RetryStrategy:
    """How often a task is retried, and how its memory grows.

    Attributes:
        retries: Flyte's usual retries, which any of the task's own failures can spend. None keeps
            what the task has. For retries that are kept for memory, see OnOOM.retries.
        on_oom: What to do when the task runs out of memory.
    """

    retries: int | None = None
    on_oom: OnOOM | None = None

    def __post_init__(self) -> None:
        if self.retries is not None and (type(self.retries) is not int or self.retries < 0):
            raise PolicyError(f"retries={self.retries!r}: must be a whole number, 0 or more")
        if not isinstance(self.on_oom, OnOOM | None):
            raise TypeError(f"on_oom={self.on_oom!r}: pass OnOOM(...) or OnOOM.parse(text)")
        object.__setattr__(self, "_pending", True)

    def __del__(self) -> None:
        # flytekit silently drops arguments that it does not know. A strategy that is freed
        # before accept() has seen it was probably passed to flytekit by mistake.
        if getattr(self, "_pending", False) and not sys.is_finalizing():
            warnings.warn(
                f"RetryStrategy(retries={self.retries}, on_oom={self.on_oom}) was never applied: "
                "flytekit's with_overrides, map_task and ContainerTask ignore it. Use override, "
                "map_task or with_retry_strategy from flyte_oom.",
                RuntimeWarning,
                stacklevel=2,
            )


def accept(strategy: RetryStrategy) -> None:
    """Check a retry_strategy argument, and note that it has reached this package."""
    if not isinstance(strategy, RetryStrategy):
        raise TypeError(
            f"retry_strategy={strategy!r}: pass flyte_oom.RetryStrategy(retries=..., on_oom=...)"
        )
    object.__setattr__(strategy, "_pending", False)


def choose_retries(strategy: RetryStrategy, retries: int | None) -> int | None:
    """Reconcile a strategy with a retries argument given beside it."""
    if strategy.retries is None:
        return retries
    if retries not in (None, strategy.retries):
        raise PolicyError(
            f"retries={retries} contradicts RetryStrategy(retries={strategy.retries}); keep one"
        )
    return strategy.retries
