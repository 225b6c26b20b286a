"""A node carries its policy at the end of its name, as in "align [oom: limit=64Gi]"."""

import re

from flyte_oom._policy import OnOOM, PolicyError, merge, read_layer, write_layer

_SUFFIX_START = re.compile(r"\[\s*oom\s*:", re.IGNORECASE | re.ASCII)


def has_policy(name: str) -> bool:
    return _SUFFIX_START.search(name) is not None


def split(name: str) -> tuple[str, OnOOM | None]:
    """Return the name without its policy, and the policy if it has one."""
    start = _SUFFIX_START.search(name)
    if not start:
        return name, None
    text = name[start.end() :].rstrip()
    if not text.endswith("]"):
        raise PolicyError(
            f'{name!r}: the name must end with its policy, as in "align [oom: limit=64Gi]"'
        )
    return name[: start.start()].strip(), read_layer(text[:-1])


def with_policy(name: str, policy: OnOOM) -> str:
    """Return the name with a policy, laid over any that the name has already."""
    plain, present = split(name)
    return f"{plain} [oom: {write_layer(merge(present, policy))}]"
