"""What is known about the task's container, from the plugin's variables and from its cgroup."""

import mmap
import os

from flyte_oom._cgroup import Cgroup, find_cgroup

COUNT_VARIABLE = "FLYTE_OOM_COUNT"
LIMIT_VARIABLE = "FLYTE_OOM_MEMORY_LIMIT"
RESIZE_VARIABLE = "FLYTE_OOM_RESIZE"


def oom_count() -> int:
    return _number(COUNT_VARIABLE) or 0


def memory_limit() -> int | None:
    """Return the container's limit in bytes, which a resize may have raised since it started."""
    given = _number(LIMIT_VARIABLE)
    if given is None or not _may_be_resized() or (cgroup := own_cgroup()) is None:
        return given
    limit = cgroup.limit() or given
    return given if _is_same_limit(limit, given) else limit


def own_cgroup() -> Cgroup | None:
    """Return the cgroup of this container alone, or None if the process may share its cgroup.

    The proof is that the cgroup has the very limit that the plugin gave to the container, or a
    higher one that a resize explains.
    """
    given = _number(LIMIT_VARIABLE)
    if given is None or (cgroup := find_cgroup()) is None or (limit := cgroup.limit()) is None:
        return None
    return cgroup if _is_same_limit(limit, given) or (limit > given and _may_be_resized()) else None


def _may_be_resized() -> bool:
    # A kubelet gives every container this variable, and a cgroup of its own. Without one, a
    # higher limit is that of the machine.
    return os.environ.get(RESIZE_VARIABLE) == "true" and "KUBERNETES_SERVICE_HOST" in os.environ


def _is_same_limit(first: int, second: int) -> bool:
    # The kernel rounds a limit to whole pages.
    return abs(first - second) < mmap.PAGESIZE


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None
