"""A node carries its policy at the end of its name, as in "align [oom: limit=64Gi]"."""

import re

from flyte_oom._policy import OnOOM, PolicyError, merge, read_layer, write_layer

_SUFFIX_START = re.compile(r"\[\s*oom\s*:", re.IGNORECASE | re.ASCII)


def has_policy(name: str) -> bool:
    return _SUFFIX_START.search(name) is not None


def with_policy(name: str, policy: OnOOM) -> str:
    """Return the name with a policy, laid over any that the name has already."""
    if start := _SUFFIX_START.search(name):
        text = name[start.end() :].rstrip()
        if not text.endswith("]"):
            raise PolicyError(
                f'{name!r}: the name must end with its policy, as in "align [oom: limit=64Gi]"'
            )
        name, policy = name[: start.start()].strip(), merge(read_layer(text[:-1]), policy)
    return f"{name} [oom: {write_layer(policy)}]"
